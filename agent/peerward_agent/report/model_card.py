"""What whoever is handed an exported model should know of it, as Markdown."""

import re

from peerward_agent.report.calibration import Calibration
from peerward_agent.report.methods import of_training
from peerward_agent.variants import IN_WORDS, TRAINED_HERE, Variant
from peerward_protocol.settings import StudySettings


def model_card(
    settings: StudySettings,
    study: str,
    rounds_done: int,
    model_id: str,
    variant: Variant,
    calibration: Calibration,
) -> str:
    size, rounds = settings.model.image_size, settings.training.rounds
    return f"""\
# {_text(settings.name)}

A chest-imaging classifier made with Peerward: {IN_WORDS[variant]}.
**For research only. It is not a medical device, and must not guide a patient's care.**

| | |
|---|---|
| Classes | {_text(", ".join(settings.classes))} |
| Task | {settings.task} |
| Network | {_text(settings.model.backbone)} |
| Input | Grey, {size} by {size} pixels. `peerward predict` prepares images as training did |
| Round | {rounds_done} of {rounds}{"" if rounds_done == rounds else ": not the final model"} |
| Model | `{model_id}` |
| Study | `{study}` |

## Training

{_text(of_training(settings))}

## Probabilities and thresholds

{_text(calibration.describe(settings))}

## Limits

- It knows only the classes above, and answers for any image, even one of another body part.
- Its scores depend on the patients and scanners. Measure them on your own before any use:
  `peerward evaluate MODEL DATA --out report.html`.
- A recalibration holds only where the prevalence is the same. Elsewhere, give `--prevalence` or
  `--validation`.
- {_privacy(settings, variant, calibration)} Share the file as the study's sites have agreed.
"""


def _privacy(settings: StudySettings, variant: Variant, calibration: Calibration) -> str:
    if not settings.privacy.private:
        return "The weights derive from patients' images, and may reveal something of them."
    if variant in TRAINED_HERE:
        return "This model was trained here **with no noise**: the study's epsilon does not hold."
    if calibration != Calibration():
        return "The study's epsilon holds for the weights, but not for this site's calibration."
    return "The study's epsilon bounds what the file reveals of any patient."


def _text(words: str) -> str:
    """A peer chose the study's names, so none may become a link, a tag or a table's cell."""
    return re.sub(r"([\\`*_\[\]<>|#&~$@]|:(?=//)|(?<=www)\.)", r"\\\1", words)
