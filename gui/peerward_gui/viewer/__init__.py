"""The Viewer screen: a worklist, the image as in a PACS, and what a model makes of it."""
