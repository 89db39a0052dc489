"""A column of dates, in whichever order the site writes them."""

import re
from collections.abc import Sequence
from datetime import date

from peerward_agent.imaging.names import plain, printable
from peerward_protocol.errors import InputError

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_YEAR_FIRST = re.compile(r"(\d{4})(?:(\d\d)(\d\d)(?:\.0)?|[-/.](\d\d?)[-/.](\d\d?))(?!\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4})(?!\d)")
_NAMED_MONTH = re.compile(
    r"(?:(\d\d?)[-. ]+([a-z]{3})[a-z]*|([a-z]{3})[a-z.]* (\d\d?))[-., ]+(\d{4})"
)
_TIME = re.compile(r"[ t](\d\d?):(\d\d)(?::\d\d)? ?([ap]m)?")


def parse_dates(table: str, cells: Sequence[tuple[int, str]]) -> list[str]:
    """Each row's YYYYMMDD and time, or nothing for an empty cell."""
    pairs = [(int(m[1]), int(m[3])) for _, cell in cells if (m := _YEAR_LAST.match(cell))]
    day_first, month_first = any(a > 12 for a, _ in pairs), any(b > 12 for _, b in pairs)
    dates = []
    for number, cell in cells:
        text, place = plain(cell), f'{table}, row {number}: the date "{printable(cell)}"'
        parts: Sequence[str | int] = ()
        if found := _YEAR_FIRST.match(text):
            parts = [part for part in found.groups() if part]
        elif found := _YEAR_LAST.match(text):
            day, separator, month, year = found.groups()
            if separator != "." and day_first == month_first and int(day) != int(month):
                raise InputError(
                    f"{place} could have the day or the month first. Write it as YYYY-MM-DD."
                )
            parts = (year, day, month) if month_first and separator != "." else (year, month, day)
        elif (found := _NAMED_MONTH.match(text)) and (name := found[2] or found[3]) in _MONTHS:
            parts = found[5], _MONTHS.index(name) + 1, found[1] or found[4]
        try:
            dates.append(text and date(*map(int, parts)).strftime("%Y%m%d") + _time(text))
        except (TypeError, ValueError):
            raise InputError(f"{place} cannot be read. Write it as YYYY-MM-DD.") from None
    return dates


def _time(text: str) -> str:
    found = _TIME.search(text)
    if not found:
        return ""
    hour = int(found[1]) % 12 + 12 * (found[3] == "pm") if found[3] else int(found[1])
    return f"{hour:02}{found[2]}"
