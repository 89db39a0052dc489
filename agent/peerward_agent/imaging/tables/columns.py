"""Which column of a table says what."""

import difflib
import re
from collections.abc import Mapping, Sequence

from peerward_agent.imaging.names import plain, printable
from peerward_protocol.errors import InputError

KEYS = ("image", "sop_uid", "series_uid", "accession", "study_uid", "exam", "patient")
"""The ways to name a row's images, the most exact first."""

# Each role's spellings, the surest first, with all but letters and digits removed.
_SPELLINGS = {
    "image": "image imagepath path filepath file filename imagefile imagename imageindex imageid "
    "images img imgpath dicompath dicomid folder",
    "sop_uid": "sopuid sopinstanceuid sop instanceuid",
    "series_uid": "seriesuid seriesinstanceuid series",
    "accession": "accession accessionnumber accessionno accessionnum accessionid accno",
    "study_uid": "studyuid studyinstanceuid examuid",
    "exam": "exam examid studyid",
    "patient": "patient patientid subjectid subject mrn patid pid patientno patientnumber",
    "label": "label labels findinglabels class classname finding findings diagnosis target",
    "split": "split set subset partition",
    "view": "view viewposition projection appa",
    "facing": "facing frontallateral",
    "age": "age patientage patientsage ageyears",
    "date": "date studydate examdate",
    "source": "source dataset site hospital institution",
    "scanner": "scanner manufacturermodelname manufacturer device",
}
ROLES = {role: spellings.split() for role, spellings in _SPELLINGS.items()}
_ROLE_OF = {spelling: role for role, spellings in ROLES.items() for spelling in spellings}


def heading(text: str) -> str:
    return re.sub(r"[\W_]", "", plain(text))


def count_known(row: Sequence[str], named: set[str], classes: set[str]) -> int:
    """How much a row looks like the header. A row of data holds class names too, so those count
    only beside a name that data does not hold."""
    names = set(map(heading, row)) - {""}
    roles = {_ROLE_OF.get(name, name) for name in names if name in _ROLE_OF or name in named}
    return len(roles) + len(names & classes) if roles else 0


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


def find_roles(table: str, header: Sequence[str], named: Mapping[str, str]) -> dict[str, int]:
    """`named` gives the site's own column for a role, and comes first in the result."""
    roles = {role: position(table, header, name) for role, name in named.items()}
    free = {heading(cell): cell for at, cell in enumerate(header) if at not in roles.values()}
    for role, spellings in ROLES.items():
        spelling = next((spelling for spelling in spellings if spelling in free), None)
        if spelling and role not in roles:
            roles[role] = position(table, header, free[spelling])
    return roles


def role_named(name: str) -> str | None:
    return _ROLE_OF.get(heading(name))


def listing(header: Sequence[str]) -> str:
    names = [f'"{printable(cell[:40])}"' for cell in header if cell]
    return f"Its columns are {', '.join(names[:30])}{', …' if len(names) > 30 else ''}."


def suggestion(typed: str, choices: Sequence[str]) -> str:
    by_plain = {plain(choice): choice for choice in choices}
    close = difflib.get_close_matches(plain(typed), by_plain, 1, 0.75)
    return f' Did you mean "{by_plain[close[0]]}"?' if close else ""
