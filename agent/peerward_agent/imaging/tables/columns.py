"""The headings that people give their columns."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence

from peerward_agent.imaging.names import plain, printable, word
from peerward_protocol.errors import InputError

EXAM_KEYS = ("image", "sop_uid", "series_uid", "accession", "study_uid", "exam")
KEYS = (*EXAM_KEYS, "patient")
"""The ways to name a row's images, the most exact first."""

# Each role's spellings, the surest first, with all but letters and digits removed.
_SPELLINGS = {
    "image": "image imagepath path filepath file filename imagefile imagename imageindex imageid "
    "img imgpath dicompath dicomid images folder id",
    "sop_uid": "sopuid sopinstanceuid sop instanceuid",
    "series_uid": "seriesuid seriesinstanceuid series",
    "accession": "accession accessionnumber accessionno accessionnum accessionid accno",
    "study_uid": "studyuid studyinstanceuid examuid",
    "exam": "exam examid studyid",
    "patient": "patient patientid subjectid subject mrn patid pid patientno patientnumber "
    "patientcode ptid personid",
    "label": "label labels findinglabels findinglabel class classname finding findings diagnosis "
    "target groundtruth category",
    "split": "split set subset partition",
    "view": "view viewposition projection appa",
    "facing": "facing frontallateral",
    "age": "age patientage patientsage ageyears",
    "sex": "sex patientsex patientssex gender patientgender",
    "date": "date studydate examdate",
    "source": "source dataset site hospital institution",
    "scanner": "scanner manufacturermodelname manufacturer device",
}
ROLES = {role: spellings.split() for role, spellings in _SPELLINGS.items()}
_VAGUE = {"images", "folder", "id", "series"}
"""These may as well hold a count, a row's number or a description."""
_ROLE_OF = {spelling: role for role, spellings in ROLES.items() for spelling in spellings}


def heading(text: str) -> str:
    return re.sub(r"[\W_]", "", plain(text))


def count_known(row: Sequence[str], named: set[str], classes: set[str]) -> int:
    """How much a row looks like the header. A row of data holds class names too, so those count
    only beside a name that data does not hold. A header with labels beats any without."""
    names = set(map(heading, row)) - {""}
    roles = {_ROLE_OF.get(name, name) for name in names if name in _ROLE_OF or name in named}
    known = len(roles) + len(names & classes) if roles else 0
    has_labels = "label" in roles or bool(names & classes)
    return known + len(ROLES) * (has_labels and known > 1)


def position(table: str, header: Sequence[str], name: str) -> int:
    """Of a column that a person named."""
    for same in (plain, heading):
        found = [at for at, cell in enumerate(header) if cell and same(cell) == same(name)]
        if len(found) > 1:
            raise InputError(
                f'{table} has {len(found)} columns named "{name}". Rename all but one.'
            )
        if found:
            return found[0]
    raise InputError(f'{table} has no column "{name}". {listing(header)}{suggestion(name, header)}')


def by_heading(
    table: str, header: Sequence[str], named: Mapping[str, str], taken: Iterable[int]
) -> dict[str, int]:
    """`named` gives the site's own column for a role, or none. `taken` columns have no role."""
    roles = {role: position(table, header, name) for role, name in named.items() if name}
    used = {*roles.values(), *taken}
    free = {heading(cell): cell for at, cell in enumerate(header) if at not in used}
    found = {
        role: spelling
        for role, spellings in ROLES.items()
        if role not in named and (spelling := next((s for s in spellings if s in free), None))
    }
    sure = {*roles, *(role for role, spelling in found.items() if spelling not in _VAGUE)}
    for role, spelling in found.items():
        if role in sure or sure.isdisjoint(EXAM_KEYS):
            roles[role] = position(table, header, free[spelling])
    return roles


def role_named(name: str) -> str | None:
    return _ROLE_OF.get(heading(name))


def listing(header: Sequence[str]) -> str:
    names = [f'"{printable(cell[:40])}"' for cell in header if cell]
    return f"Its columns are {', '.join(names[:30])}{', …' if len(names) > 30 else ''}."


def suggestion(typed: str, choices: Sequence[str]) -> str:
    close = slip_for(typed, choices, 0.75)
    return f' Did you mean "{close}"?' if close else ""


def slip_for(typed: str, choices: Sequence[str], likeness: float) -> str | None:
    """A prefix is no slip: "abnormal" and "no edema" are the opposite of what they end in."""
    typed = word(typed)
    by_word = {word(choice): choice for choice in choices}
    others = [one for one in by_word if not (typed[2:].endswith(one) or one[2:].endswith(typed))]
    close = difflib.get_close_matches(typed, others, 1, likeness)
    return by_word[close[0]] if close else None
