"""Score a PACS's chest exams with a model, and rank them."""

import shutil
import tempfile
import time
from contextlib import closing, suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from peerward_agent.files import replacing
from peerward_agent.imaging.decoding.cache import Index
from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.disk import Disk
from peerward_agent.imaging.formats.dicom_header import names_another_part
from peerward_agent.imaging.names import word
from peerward_agent.imaging.notes import some
from peerward_agent.imaging.pacs import listing, lookup
from peerward_agent.imaging.pacs.link import STUDY, Match
from peerward_agent.imaging.pacs.session import Session
from peerward_agent.imaging.pacs.worklist import Worklist
from peerward_agent.imaging.source import Skipped
from peerward_agent.imaging.tables.labels import NO_FINDING
from peerward_agent.jobs.ingest import reading
from peerward_agent.jobs.model_file import ModelFile, class_named
from peerward_agent.jobs.pacs_requests import Ranked, Search
from peerward_agent.jobs.pacs_scores import best_of, exam_name, score_exams, scorer
from peerward_agent.places import cache_beside
from peerward_agent.progress import Progress, silent
from peerward_agent.report.spreadsheet import write_csv
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import digest

_ELSEWHERE: dict[str, Any] = {"images": [], "reason": "it is named for another part than the chest"}
_SCORING = "Scoring exams"
_SCRATCH, _SECONDS_TO_ABANDON = "search-", 2 * 24 * 3600
_RADIOGRAPHS = "CR", "DX"
_EXAMS_A_BATCH = {"CT": 8, "CR": 128}


def search_pacs(job: Search, model: ModelFile, progress: Progress) -> Ranked:
    """Each exam's scores are saved as they come, so the same search goes on where it stopped."""
    settings, modalities = model.about.settings, modalities_of(job.modality)
    ranked = findings_to_rank(settings, job.finding)
    if job.first > job.last:
        raise InputError(f"The first day, {job.first}, is after the last, {job.last}.")
    cache, scored = cache_beside(job.pacs), 0

    def overall(step: str, done: int, total: int) -> None:
        progress(step if step.startswith("Waiting") else _SCORING, scored, len(exams))

    with Session(job.pacs, progress) as session:
        found = listing.list_exams(session, job.first, job.last, modalities)
        exams = [e for e in found.exams if not names_another_part(e[listing.DESCRIPTION])]
        session.exams, about = len(exams), model.about.model_dump_json()
        _delete_abandoned(cache)
        with (
            reading(cache, settings, silent) as reader,
            closing(
                _saved(cache, session.archive.url, about, reader.rendering.name, modalities)
            ) as index,
        ):
            scores = {exam[STUDY]: index.get(_key(exam)) for exam in exams}
            new = [exam for exam in exams if scores[exam[STUDY]] is None]
            session.progress, size = overall, _EXAMS_A_BATCH[modalities[0]]
            score = scorer(model, overall) if new else None
            for start in range(0, len(new), size):
                assert score
                scored = len(exams) - len(new) + start
                batch = new[start : start + size]
                # An archive's pixels would fill the disk, so each batch's are deleted.
                # Windows will not delete those that an interruption's traceback still has mapped.
                with tempfile.TemporaryDirectory(
                    prefix=_SCRATCH, dir=cache, ignore_cleanup_errors=True
                ) as name:
                    own = Reader(Path(name), reader.rendering, reader.decoders, Disk(), silent)
                    scores |= score_exams(session, batch, modalities, settings, own, score)
                with index.transaction(writing=True):
                    settled = (exam for exam in batch if not _may_grow_unseen(exam))
                    index.put((_key(e), s) for e in settled if (s := scores[e[STUDY]])["lasting"])
    progress(_SCORING, len(exams), len(exams))

    entries = [
        best_of(scores[e[STUDY]]["images"], ranked) for e in exams if scores[e[STUDY]]["images"]
    ]
    entries.sort(key=lambda entry: (-entry.score, entry.study_uid))
    worklist = Worklist(session.archive.name, model.about.model_id, settings.classes, entries)
    with (
        replacing(job.out, private=True) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        write_csv(worklist.lines(), file)
    skipped = [
        Skipped(image=exam_name(exam), reason=scores.get(exam[STUDY], _ELSEWHERE)["reason"])
        for exam in found.exams
        if not scores.get(exam[STUDY], _ELSEWHERE)["images"]
    ]
    warnings = []
    if found.incomplete:
        warnings.append(
            "The PACS's cap on results may have hidden exams of these days, which it does not tell"
            f" apart by time: {some(map(str, found.incomplete), 10)}. Ask for a higher cap."
        )
    return Ranked(worklist, skipped, warnings, model.about.calibration.describe(settings))


def modalities_of(typed: str) -> tuple[str, ...]:
    named = {part.strip().upper() for part in typed.split(",")}
    if named != {"CT"} and not named <= set(_RADIOGRAPHS):
        raise InputError("--modality takes CR or DX, which go together, or else CT.")
    return ("CT",) if "CT" in named else _RADIOGRAPHS


def findings_to_rank(settings: StudySettings, finding: str | None) -> list[str]:
    if finding is not None:
        return [class_named(finding, settings.classes)]
    findings = [name for name in settings.classes if word(name) not in NO_FINDING]
    if not findings or (len(findings) == len(settings.classes) and not settings.multi_label):
        classes = ", ".join(settings.classes)
        raise InputError(f"Say which class to look for, with --finding CLASS: {classes}.")
    return findings


def _saved(cache: Path, *scope: object) -> Index:
    return Index(cache / "searches" / f"{digest(ascii(scope).encode())[:32]}.sqlite")


def _key(exam: Match) -> str:
    """With all that the worklist quotes, as a PACS's staff correct these."""
    keywords = STUDY, lookup.EXAM_SIZE, lookup.PATIENT, lookup.ACCESSION, listing.DATE
    return ascii([exam[keyword] for keyword in keywords])


def _may_grow_unseen(exam: Match) -> bool:
    """Its images may still be arriving, and this PACS does not count them."""
    recent = exam[listing.DATE].replace(".", "") >= f"{date.today() - timedelta(2):%Y%m%d}"
    return recent and not exam[lookup.EXAM_SIZE]


def _delete_abandoned(cache: Path) -> None:
    """The pictures that a crash left. A search that is running waits less than a day."""
    for folder in cache.glob(f"{_SCRATCH}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _SECONDS_TO_ABANDON:
                shutil.rmtree(folder)
