"""Put a model's results into the PACS, beside the images that they are about."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from itertools import compress
from pathlib import Path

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
from peerward_agent.jobs.explain import explain
from peerward_agent.jobs.model_file import ModelFile
from peerward_agent.jobs.pacs_requests import Delivered
from peerward_agent.jobs.pacs_scores import TOP_SLICES
from peerward_agent.jobs.predict import open_network, predict, unlike_training
from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress
from peerward_agent.report.cautions import UNLIKE
from peerward_protocol.values import digest

_CASES_A_BATCH = 16
_SENDING = "Sending results"


@dataclass
class _Parcel:
    index: int
    case: Case
    result: Result
    number: int
    """Among its exam's."""
    lacking: Sequence[bool] = (True, True)
    """Whether the PACS lacks the map, and the report."""


def send_results(
    pacs: Path, model: ModelFile, cases: Cases, progress: Progress, finding: str | None = None
) -> Delivered:
    """`cases` came from that PACS. The map shows `finding`, or else each case's prediction."""

    def overall(step: str, done: int, total: int) -> None:
        progress(step if step.startswith("Waiting") else _SENDING, start, len(new))

    def lost(at: int, reason: str) -> None:
        faults[batch[at].index] = reason

    network, urgent = open_network(model), len({case.files for case in cases}) == 1
    parcels = _parcels(model, network, cases, finding, progress)
    with Session(pacs, progress, urgent=urgent) as session:
        for found in session.map(
            "Looking for earlier results", partial(_lacking, session), parcels
        ):
            for parcel, lacking in found:
                # If the PACS cannot say, the UIDs still tell it that these are no new objects.
                parcel.lacking = parcel.lacking if isinstance(lacking, Unreadable) else lacking
    new = [parcel for parcel in parcels if any(parcel.lacking)]
    faults: dict[int, str] = {}
    for start in range(0, len(new), _CASES_A_BATCH):
        batch = new[start : start + _CASES_A_BATCH]
        some, labels = cases.select(p.index for p in batch), [p.result.mapped for p in batch]
        explanations = explain(network, some, overall, labels, lost=lost)
        maps = [(batch[one.index], one.png()) for one in explanations]
        # Only now, as `explain` retrieves too, and C-MOVE has one port.
        with Session(pacs, overall, urgent=urgent) as session:
            for done in session.map(_SENDING, partial(_send, session), maps):
                faults |= {parcel.index: fault.reason for (parcel, _), fault in done if fault}
    return Delivered(
        [parcel.case.image for parcel in new if parcel.index not in faults],
        [parcel.case.image for parcel in parcels if not any(parcel.lacking)],
        [Skipped(image=cases[index].image, reason=faults[index]) for index in sorted(faults)],
    )


def _parcels(
    model: ModelFile, network: Network, cases: Cases, finding: str | None, progress: Progress
) -> list[_Parcel]:
    """Of a model that reads single slices, only those that give the series its score."""
    about, classes = model.about, model.about.settings.classes
    said = about.calibration.apply(
        predict(network, cases, about.settings.multi_label, progress, exact=True)
    )
    version = digest(f"{about.model_dump_json()} {finding}".encode())
    findings = [name == finding if finding else word(name) not in NO_FINDING for name in classes]
    scores = said.probabilities[:, findings].max(axis=1, initial=0)
    by_original: defaultdict[object, dict[int | None, int]] = defaultdict(dict)
    for at, case in enumerate(cases):
        by_original[case.files].setdefault(case.slice_index, at)
    leading, unlike = said.leading(), unlike_training(network, cases)
    parcels, counts = [], Counter[str]()
    for slices in by_original.values():
        for at in sorted(slices.values(), key=lambda at: -scores[at])[:TOP_SLICES]:
            case, remarks = cases[at], [about.calibration.describe(about.settings)]
            if unlike[at]:
                remarks.append(f"This image {UNLIKE}")
            if case.slice_index is not None:
                remarks.append(f"This is the result for slice {case.slice_index + 1} alone.")
            result = Result(
                model=f"{about.settings.name}, model {about.model_id[:12]}",
                version=version,
                prediction="|".join(compress(classes, said.calls[at])),
                probabilities=dict(zip(classes, said.probabilities[at].tolist(), strict=True)),
                mapped=finding or leading[at],
                remarks=remarks,
            )
            counts[_image(case).study] += 1
            parcels.append(_Parcel(at, case, result, counts[_image(case).study]))
    return parcels


def _lacking(session: Session, parcel: _Parcel) -> list[bool]:
    exam = _image(parcel.case).study
    uids = result_uids(parcel.result.version, exam, _identity(parcel.case))
    return [not session.ask(partial(_holds, Target(exam, *pair))) for pair in uids]


def _send(session: Session, item: tuple[_Parcel, bytes]) -> None:
    parcel, png = item
    [first] = fetch_again(session, parcel.case.files[:1]).values()
    with explained():
        sources = _sources(parcel.case, dicom.parse(BytesIO(first), pixels=False))
        picture = Image.open(BytesIO(png))
        made = as_dicom(parcel.result, picture, sources, _identity(parcel.case), parcel.number)
    for dataset in compress(made, parcel.lacking):
        session.ask(partial(_store, dataset), "store")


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
