"""Labelled data to score or recalibrate a finished model on. None of it is trained on."""

from dataclasses import replace
from pathlib import Path

from peerward_agent.imaging.cases import Cases, Split
from peerward_agent.imaging.source import NOTHING_TO_TRAIN_ON, DataSource, Findings
from peerward_agent.jobs.ingest import ingest
from peerward_agent.progress import Progress
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings


def read_labelled(
    source: DataSource,
    settings: StudySettings,
    use: Split,
    cache: Path,
    out: Path,
    progress: Progress,
) -> tuple[Cases, Findings]:
    """Every case, or if the data comes with a split of its own, only the part meant for `use`."""
    unsplit = settings.data.model_copy(update={"split": (1.0, 0.0, 0.0)})
    findings = ingest(source, settings.model_copy(update={"data": unsplit}), cache, out, progress)
    errors = [error for error in findings.errors if not error.startswith(NOTHING_TO_TRAIN_ON)]
    cases = Cases.load(out)
    if errors or not cases:
        causes = ", ".join(f"{cause}: {count:,}" for cause, count in findings.excluded.items())
        raise unusable(source, errors or [f"All of its images were left out ({causes})."])
    if len(cases.part("train")) == len(cases):
        cases = Cases((replace(c, split=use) for c in cases), cases.classes, cases.image_size)
    if not cases.part(use):
        raise InputError(
            f"{source.path} has a split of its own, with no {use} cases. To use all of it, leave"
            ' that column out with --columns "split=".'
        )
    return cases.part(use), findings


def unusable(source: DataSource, errors: list[str]) -> InputError:
    details = "`peerward data check` gives the details."
    return InputError("\n".join([f"{source.path} cannot be used:", *errors, details]))
