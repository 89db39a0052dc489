"""An exam's scores, from those of its images and slices."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.header import Header
from peerward_agent.imaging.matching.claims import Claim
from peerward_agent.imaging.matching.gather import claims_of, named_by_uid
from peerward_agent.imaging.names import word
from peerward_agent.imaging.notes import Cause, Notes
from peerward_agent.imaging.pacs import lookup
from peerward_agent.imaging.pacs.link import STUDY, Match
from peerward_agent.imaging.pacs.retrieval import retrieve
from peerward_agent.imaging.pacs.session import Session
from peerward_agent.imaging.pacs.worklist import Entry
from peerward_agent.imaging.pipeline import claimed_cases
from peerward_agent.imaging.tables.labels import NO_FINDING
from peerward_agent.imaging.tables.rows import Row
from peerward_agent.jobs.model_file import ModelFile
from peerward_agent.progress import Progress
from peerward_protocol.settings import StudySettings

UNLIKE = "unlike the training images"
TOP_SLICES = 3
"""One slice may be an artefact, and the mean of all would drown a small finding."""


def scorer(model: ModelFile, progress: Progress) -> Callable[[Cases], list[dict[str, Any]]]:
    from peerward_agent.jobs.predict import open_network, predict, unlike_training

    network, about = open_network(model), model.about

    def score(cases: Cases) -> list[dict[str, Any]]:
        raw = predict(network, cases, about.settings.multi_label, progress, exact=True)
        said, unlike = about.calibration.apply(raw), unlike_training(network, cases)
        return [
            {"chances": chances, "calls": calls, "unlike": odd}
            for chances, calls, odd in zip(said.probabilities, said.calls, unlike, strict=True)
        ]

    return score


def score_exams(
    session: Session,
    exams: Sequence[Match],
    modalities: Sequence[str],
    settings: StudySettings,
    reader: Reader,
    score: Callable[[Cases], list[dict[str, Any]]],
) -> dict[str, dict[str, Any]]:
    """For each exam, as JSON: its images' scores, or why it has none."""
    wanted = [lookup.wanted(exam) for exam in exams]
    files = retrieve(session, wanted, reader)
    scores: dict[str, dict[str, Any]] = {}
    parts: list[tuple[Match, Cases]] = []
    for exam, one in zip(exams, wanted, strict=True):
        notes, found = Notes(), files[one]
        if isinstance(found, Unreadable):
            scores[exam[STUDY]] = {"images": [], "reason": found.reason, "lasting": found.lasting}
            continue
        claims = claims_of([Row(exam_name(exam), (), "exam")], [found], named_by_uid, reader, notes)
        claims = [c for c in claims if _is_for_model(c, modalities, settings, reader, notes)]
        parts.append((exam, claimed_cases(claims, settings.classes, reader, notes)))
        reason = notes.skipped[-1].reason if notes.skipped else ""
        lasting = bool(found) and not notes.causes[Cause.UNREADABLE]
        scores[exam[STUDY]] = {"images": [], "reason": reason, "lasting": lasting}
    if any(cases for _, cases in parts):
        said = iter(score(Cases.join([cases for _, cases in parts])))
        for exam, cases in parts:
            by_original = defaultdict(list)
            for case in cases:
                by_original[case.files].append(next(said))
            for original, slices in by_original.items():
                header = reader.known_headers[original[0]]
                assert isinstance(header, Header)
                entry = _entry(exam, header, len(original) == 1, slices, settings.classes)
                scores[exam[STUDY]]["images"].append(asdict(entry))
    return scores


def _is_for_model(
    claim: Claim, modalities: Sequence[str], settings: StudySettings, reader: Reader, notes: Notes
) -> bool:
    row, files = claim
    header = reader.known_headers[files[0]]
    assert isinstance(header, Header)
    views = settings.data.views or ("frontal",)
    if (header.modality == "CT") != ("CT" in modalities):
        notes.skip(row.name, Cause.OTHER_SERIES, "it has no image of this modality")
    elif header.other_body_part:
        notes.skip(row.name, Cause.OTHER_SERIES, "it shows another part than the chest")
    elif header.view and not (
        set(views) - {"lateral"} if header.view != "lateral" else "lateral" in views
    ):
        notes.skip(row.name, Cause.VIEW, f"the model was not trained on {header.view} views")
    else:
        return True
    return False


def _entry(
    exam: Match,
    header: Header,
    one_file: bool,
    slices: list[dict[str, Any]],
    classes: Sequence[str],
) -> Entry:
    chances = np.array([one["chances"] for one in slices])
    top = np.argsort(chances, axis=0)[-TOP_SLICES:]
    calls = np.take_along_axis(np.array([one["calls"] for one in slices]), top, axis=0).all(axis=0)
    means = np.take_along_axis(chances, top, axis=0).mean(axis=0)
    called = [name for name, call in zip(classes, np.ravel(calls), strict=True) if call]
    day = header.date[:8]
    return Entry(
        *(0, "", "|".join([name for name in called if word(name) not in NO_FINDING] or called)),
        {name: round(float(mean), 6) for name, mean in zip(classes, means, strict=True)},
        *(exam[lookup.ACCESSION], exam[lookup.PATIENT], day and f"{day[:4]}-{day[4:6]}-{day[6:]}"),
        *(header.modality, exam[STUDY], header.series_uid, header.sop_uid if one_file else ""),
        UNLIKE if 2 * sum(one["unlike"] for one in slices) > len(slices) else "",
    )


def best_of(images: Sequence[dict[str, Any]], ranked: Sequence[str]) -> Entry:
    pairs = ((image, name) for image in images for name in ranked)
    image, name = max(pairs, key=lambda pair: pair[0]["probabilities"][pair[1]])
    return replace(Entry(**image), score=image["probabilities"][name], finding=name)


def exam_name(exam: Match) -> str:
    return exam[lookup.ACCESSION] or exam[STUDY]
