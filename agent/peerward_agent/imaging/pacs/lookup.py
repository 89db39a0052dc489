"""Which exam, series or image of a PACS a table's row means. Only an exact match counts."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from peerward_agent.imaging.names import DOTTED_UID, loose_id, plain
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
from peerward_agent.imaging.tables.rows import Row

if TYPE_CHECKING:
    from peerward_agent.imaging.pacs.session import Session

ACCESSION, PATIENT, MODALITIES = "AccessionNumber", "PatientID", "ModalitiesInStudy"
EXAM_SIZE, _SERIES_SIZE = "NumberOfStudyRelatedInstances", "NumberOfSeriesRelatedInstances"
_SERIES_COUNT = "NumberOfStudyRelatedSeries"
_PATTERN = re.compile(r"[*?\\]")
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

    @property
    def files(self) -> int:
        return int(self.size) if self.size.isdecimal() else 0


def question_of(row: Row) -> Question | str:
    """Or why the PACS is not asked."""
    if row.key == "patient":
        return "a PACS is asked by accession number or UID, and the row has none"
    # There is no way to quote these: "A*" would bring up other patients' exams.
    if _PATTERN.search(row.name + row.exam):
        return "the id holds *, ? or \\, which a PACS would take for a pattern"
    key, name = row.key, row.name
    if key == "image" and not DOTTED_UID.fullmatch(name):
        if not row.exam:
            return "a PACS is asked by accession number or UID, and this is a file's name"
        key, name = "exam", row.exam
    if key not in ("accession", "exam") and not is_uid(name):
        return "this is not a UID"
    question = Question(key, name, row.exam if key in _LEVELS else "")
    # A blank one would match every exam.
    if not all(
        t.strip() and t.isprintable() and len(t) <= 64 for t in (name, question.exam or name)
    ):
        return "this is not an accession number"
    return question


def look_up(session: "Session", question: Question) -> list[Match]:
    key, name, exam = question
    if key not in _LEVELS:
        if not _by_accession(question):
            return _find(session, "STUDY", {STUDY: name})
        # Some archives ignore letter case. To others, "a1" and "A1" are two exams.
        found = _find(session, "STUDY", {ACCESSION: name})
        return [one for one in found if one[ACCESSION] == name] or found
    # Many archives find a series only within its exam, and an image only within its series.
    above: list[Match] = [{}]
    if exam:
        above = [{STUDY: one[STUDY]} for one in look_up(session, Question("exam", exam, ""))]
        if _LEVELS[key] == "IMAGE":
            within = []
            for keys in above:
                series = series_of(session, keys[STUDY])
                within += [keys] if series is None else [keys | {SERIES: s[SERIES]} for s in series]
            above = within
    level = _LEVELS[key]
    return [one for keys in above for one in _find(session, level, keys | {UID_OF[level]: name})]


def series_of(session: "Session", study: str) -> list[Match] | None:
    """None if the PACS does not list them all."""
    keys, asked = {STUDY: study}, [STUDY, SERIES, "Modality", _SERIES_SIZE]
    matches, capped = session.ask(lambda link: link.find("SERIES", keys, asked))
    series = [one for one in matches if one[STUDY] == study and is_uid(one[SERIES])]
    if capped or len(series) < len(matches):
        return None
    if len(series) != 1 and session.ask(partial(_count, "STUDY", keys, _SERIES_COUNT)) > len(
        series
    ):
        return None
    return series


def files_now(target: Target, link: Link) -> int:
    """How many an exam or a series has, or 0 if the PACS does not say."""
    return _count(target.level, target.keys, _SERIES_SIZE if target.series else EXAM_SIZE, link)


def wanted_by_each(
    rows: Sequence[Row], matches: Sequence[list[Match] | str]
) -> list[list[Wanted] | str]:
    """A table's patients may be pseudonyms. But if most are the PACS's own, one that is not means
    that the accession number was mistyped, or has been given to someone else."""
    found = [
        m if isinstance(m, str) else wanted_by(r, m) for r, m in zip(rows, matches, strict=True)
    ]
    agrees = {
        at: loose_id(row.patient) == loose_id(exams[0].patient)
        for at, (row, exams) in enumerate(zip(rows, found, strict=True))
        if row.patient and isinstance(exams, list) and exams[0].patient
    }
    if 2 * sum(agrees.values()) >= len(agrees):
        for at, same in agrees.items():
            if not same and isinstance(q := question_of(rows[at]), Question) and _by_accession(q):
                found[at] = "in the PACS this number is another patient's than the row's"
    return found


def wanted_by(row: Row, matches: list[Match]) -> list[Wanted] | str:
    def patients() -> int:
        return len({plain(match.get(PATIENT, "")) for match in matches})

    if patients() > 1:
        matches = [m for m in matches if loose_id(m[PATIENT]) == loose_id(row.patient)]
        if not row.patient or patients() != 1:
            return "it fits the exams of several patients"
    return sorted(set(map(wanted, matches))) or "the PACS has nothing with this id"


def wanted(match: Match) -> Wanted:
    target = Target(*(match.get(keyword, "") for keyword in (STUDY, SERIES, INSTANCE)))
    size = match.get(EXAM_SIZE) or match.get(_SERIES_SIZE, "")
    return Wanted(target, match.get(MODALITIES, ""), size, match.get(PATIENT, ""))


def _by_accession(question: Question) -> bool:
    key, name, _ = question
    return key == "accession" or (key == "exam" and not DOTTED_UID.fullmatch(name))


def _count(level: Level, keys: Match, counted: str, link: Link) -> int:
    matches = link.find(level, keys, [*keys, counted]).matches
    own = (one[counted] for one in matches if keys.items() <= one.items())
    return max((int(count) for count in own if count.isdecimal()), default=0)


def _find(session: "Session", level: Level, match: Mapping[str, str]) -> list[Match]:
    """Archives ignore keys that they do not index, so each answer is compared with the question."""
    uids, others = {
        "STUDY": ([STUDY], [PATIENT, MODALITIES, EXAM_SIZE]),
        "SERIES": ([STUDY, SERIES], [_SERIES_SIZE]),
        "IMAGE": ([STUDY, SERIES, INSTANCE], []),
    }[level]

    def fits(found: Match) -> bool:
        return all(plain(found[keyword]) == plain(value) for keyword, value in match.items())

    def find(link: Link) -> list[Match]:
        matches, capped = link.find(level, match, [*uids, *others])
        own = [one for one in matches if fits(one) and all(is_uid(one[uid]) for uid in uids)]
        if capped and (level == "STUDY" or not own):
            raise Failed("it broke off its answer to the query")
        return own

    return session.ask(find)
