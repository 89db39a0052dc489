"""What a prediction comes with, in the commands, the viewer and the PACS alike."""

UNLIKE = (
    "does not look like the images that the model was trained on, so its prediction may mean"
    " nothing. Check that it is the same kind of exam, and upright."
)
"""It follows the image's name."""
