"""Which exam, series or image of a PACS a table's row means. Only an exact match counts."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from peerward_agent.imaging.names import loose_id, plain
from peerward_agent.imaging.pacs.link import (
    INSTANCE,
    SERIES,
    STUDY,
    UID_OF,
    Failed,
    Level,
    Link,
    Match,
    Target,
    is_uid,
)
from peerward_agent.imaging.pacs.session import Session
from peerward_agent.imaging.tables.rows import Row

ACCESSION, PATIENT, MODALITIES = "AccessionNumber", "PatientID", "ModalitiesInStudy"
EXAM_SIZE, _SERIES_SIZE = "NumberOfStudyRelatedInstances", "NumberOfSeriesRelatedInstances"
_PATTERN = re.compile(r"[*?\\]")
_UID = re.compile(r"\d+(\.\d+){2,}")
_LEVELS: dict[str, Level] = {"series_uid": "SERIES", "sop_uid": "IMAGE", "image": "IMAGE"}


class Question(NamedTuple):
    key: str
    name: str
    exam: str


class Wanted(NamedTuple):
    target: Target
    modalities: str = ""
    size: str = ""
    """How many files it has. When that changes, it is retrieved again."""
    patient: str = ""
    """Likewise, as an exam may have been filed under the wrong one."""


def question_of(row: Row) -> Question | str:
    """Or why the PACS is not asked."""
    if row.key == "patient":
        return "a PACS is asked by accession number or UID, and the row has none"
    # There is no way to quote these: "A*" would bring up other patients' exams.
    if _PATTERN.search(row.name + row.exam):
        return "the id holds *, ? or \\, which a PACS would take for a pattern"
    if row.key == "image" and not _UID.fullmatch(row.name):
        if not row.exam:
            return "a PACS is asked by accession number or UID, and this is a file's name"
        return Question("exam", row.exam, "")
    if row.key not in ("accession", "exam") and not is_uid(row.name):
        return "this is not a UID"
    if not row.name.strip() or not row.name.isprintable() or len(row.name) > 64:
        return "this is not an accession number"
    return Question(row.key, row.name, row.exam if row.key in _LEVELS else "")


def look_up(session: Session, question: Question) -> list[Match]:
    key, name, exam = question
    if key not in _LEVELS:
        by_uid = key == "study_uid" or (key == "exam" and _UID.fullmatch(name))
        return _find(session, "STUDY", {STUDY if by_uid else ACCESSION: name})
    # Many archives find a series only within its exam, and an image only within its series.
    above: list[Match] = [{}]
    if exam:
        above = [{STUDY: one[STUDY]} for one in look_up(session, Question("exam", exam, ""))]
        if _LEVELS[key] == "IMAGE":
            series = [one for keys in above for one in _find(session, "SERIES", keys)]
            above = [{STUDY: one[STUDY], SERIES: one[SERIES]} for one in series]
    level = _LEVELS[key]
    return [one for keys in above for one in _find(session, level, keys | {UID_OF[level]: name})]


def wanted_by(row: Row, matches: list[Match]) -> list[Wanted] | str:
    if len({plain(match.get(PATIENT, "")) for match in matches}) > 1:
        matches = [m for m in matches if loose_id(m[PATIENT]) == loose_id(row.patient)]
        if not matches:
            return "it fits the exams of several patients"
    return sorted(map(wanted, matches)) or "the PACS has nothing with this id"


def wanted(match: Match) -> Wanted:
    target = Target(*(match.get(keyword, "") for keyword in (STUDY, SERIES, INSTANCE)))
    size = match.get(EXAM_SIZE) or match.get(_SERIES_SIZE, "")
    return Wanted(target, match.get(MODALITIES, ""), size, match.get(PATIENT, ""))


def _find(session: Session, level: Level, match: Mapping[str, str]) -> list[Match]:
    """Archives ignore keys that they do not index, so each answer is compared with the question."""
    uids, others = {
        "STUDY": ([STUDY], [PATIENT, MODALITIES, EXAM_SIZE]),
        "SERIES": ([STUDY, SERIES], [_SERIES_SIZE]),
        "IMAGE": ([STUDY, SERIES, INSTANCE], []),
    }[level]

    def find(link: Link) -> list[Match]:
        matches, capped = link.find(level, match, [*uids, *others])
        if capped and (level == "STUDY" or not matches):
            raise Failed("it broke off its answer to the query")
        return matches

    return [
        found
        for found in session.ask(find)
        if all(plain(found[keyword]) == plain(value) for keyword, value in match.items())
        and all(is_uid(found[keyword]) for keyword in uids)
    ]
