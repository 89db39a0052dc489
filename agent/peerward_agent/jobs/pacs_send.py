"""Put a model's results into the PACS, beside the images that they are about."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset

from peerward_agent.imaging.cases import Case, Cases
from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.formats import dicom
from peerward_agent.imaging.formats.original import explained
from peerward_agent.imaging.names import word
from peerward_agent.imaging.pacs.exam import fetch_again
from peerward_agent.imaging.pacs.link import INSTANCE, Link, Target
from peerward_agent.imaging.pacs.results import Result, as_dicom, result_uids
from peerward_agent.imaging.pacs.session import Session
from peerward_agent.imaging.source import Skipped
from peerward_agent.imaging.tables.labels import NO_FINDING
from peerward_agent.jobs.explain import UNLIKE, explain, unlike_training
from peerward_agent.jobs.model_file import ModelFile
from peerward_agent.jobs.pacs_scores import TOP_SLICES
from peerward_agent.jobs.predict import open_network, predict
from peerward_agent.progress import Progress
from peerward_protocol.values import digest

_CASES_A_BATCH = 16


class Sent(NamedTuple):
    sent: list[str]
    there_already: list[str]
    failed: list[Skipped]


def send_results(
    pacs: Path, model: ModelFile, cases: Cases, progress: Progress, finding: str | None = None
) -> Sent:
    """`cases` came from that PACS. The map shows `finding`, or else each case's prediction."""
    about, network = model.about, open_network(model)
    settings, version = about.settings, digest(f"{about.model_dump_json()} {finding}".encode())
    said = about.calibration.apply(predict(network, cases, settings.multi_label, progress, True))
    labels = [finding] * len(cases) if finding else said.leading()
    unlike, outcome = unlike_training(network, cases), Sent([], [], [])

    # Of a model that reads single slices, only those that gave the series its score.
    by_original: dict[object, dict[int | None, int]] = {}
    for at, case in enumerate(cases):
        by_original.setdefault(case.files, {}).setdefault(case.slice_index, at)
    chosen = []
    for slices in by_original.values():
        column = settings.classes.index(finding) if finding else None
        best = sorted(
            slices.values(),
            key=lambda at: -_weight(said.probabilities[at], column, settings.classes),
        )
        chosen += best[:TOP_SLICES]
    counts, numbers = Counter[str](), {}
    for at in chosen:
        counts[_image(cases[at]).study] += 1
        numbers[at] = counts[_image(cases[at]).study]

    def lacking(session: Session, at: int) -> list[bool]:
        exam = _image(cases[at]).study
        uids = result_uids(version, exam, _identity(cases[at]))
        return [not session.ask(partial(_holds, Target(exam, *pair))) for pair in uids]

    def send(session: Session, item: tuple[int, bytes, str]) -> None:
        at, png, shown = item
        case, remarks = cases[at], [about.calibration.describe(settings)]
        remarks += [f"This image {UNLIKE}"] if unlike[at] else []
        remarks += (
            [f"Of slice {case.slice_index + 1} alone."] if case.slice_index is not None else []
        )
        result = Result(
            f"{settings.name}, model {about.model_id[:12]}",
            version,
            "|".join(
                name for name, call in zip(settings.classes, said.calls[at], strict=True) if call
            ),
            dict(zip(settings.classes, said.probabilities[at].tolist(), strict=True)),
            *(shown, remarks),
        )
        files = fetch_again(session, case.files[:1]).values()
        with explained():
            first = dicom.parse(BytesIO(*files), pixels=False)
            made = as_dicom(
                result,
                Image.open(BytesIO(png)),
                _sources(case, first),
                _identity(case),
                numbers[at],
            )
        for dataset, missing in zip(made, lacks[at], strict=True):
            if missing:
                session.ask(partial(_store, dataset))

    lacks: dict[int, list[bool]] = {}
    urgent = len(by_original) == 1
    with Session(pacs, progress, urgent=urgent) as session:
        for found in session.map("Looking for earlier results", partial(lacking, session), chosen):
            # If the PACS cannot say, the UIDs still tell it that these are no new objects.
            lacks |= {at: one if isinstance(one, list) else [True, True] for at, one in found}
    outcome.there_already.extend(cases[at].image for at in chosen if not any(lacks[at]))
    new = [at for at in chosen if any(lacks[at])]
    for start in range(0, len(new), _CASES_A_BATCH):
        batch = new[start : start + _CASES_A_BATCH]

        def overall(step: str, done: int, total: int, start: int = start) -> None:
            progress(step if step.startswith("Waiting") else "Sending results", start, len(new))

        maps = [
            (batch[one.index], one.png(), f"Evidence for {one.label}")
            for one in explain(network, cases.select(batch), overall, [labels[at] for at in batch])
        ]
        with Session(pacs, overall, urgent=urgent) as session:
            for done in session.map("Sending results", partial(send, session), maps):
                for (at, _, _), fault in done:
                    if isinstance(fault, Unreadable):
                        outcome.failed.append(Skipped(image=cases[at].image, reason=fault.reason))
                    else:
                        outcome.sent.append(cases[at].image)
    return outcome


def _weight(chances: NDArray[np.float64], column: int | None, classes: Sequence[str]) -> float:
    if column is not None:
        return float(chances[column])
    return max(
        (
            float(p)
            for p, name in zip(chances, classes, strict=True)
            if word(name) not in NO_FINDING
        ),
        default=0,
    )


def _image(case: Case, at: int = 0) -> Target:
    return Target(*case.files[at].member.split("/"))


def _identity(case: Case) -> str:
    """By UIDs, as the bytes depend on how they were retrieved."""
    return f"{_image(case).member} {len(case.files)} {case.slice_index}"


def _sources(case: Case, first: Dataset) -> list[Dataset]:
    """The other files of a series differ from the first only in their UID, for our purpose."""
    sources = [first]
    for at in range(1, len(case.files)):
        other = Dataset()
        other.StudyInstanceUID, other.SeriesInstanceUID, other.SOPInstanceUID = _image(case, at)
        other.SOPClassUID = first.SOPClassUID
        sources.append(other)
    return sources


def _holds(result: Target, link: Link) -> bool:
    return any(m[INSTANCE] == result.instance for m in link.find("IMAGE", result.keys, ()).matches)


def _store(dataset: Dataset, link: Link) -> None:
    link.store(dataset)
