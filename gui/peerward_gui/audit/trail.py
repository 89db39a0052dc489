"""The audit trail as rows, read a page at a time so that neither end waits long for the other."""

from collections.abc import Callable
from typing import Any, NamedTuple

from peerward_agent.cli.audit_text import trail_in_words
from peerward_agent.control.requests import ShowAudit
from peerward_gui.cells import Cell, Column, Rows

COLUMNS = Column("Entry", 72, True), Column("Time", 170), Column("Study", 170), Column("Event")
FIRST_PAGE, PAGE = 100, 2000

Ask = Callable[[ShowAudit], list[dict[str, Any]]]


class Entry(NamedTuple):
    number: int
    hash: str
    searched: str
    cells: list[Cell]


class Trail(NamedTuple):
    entries: tuple[Entry, ...] = ()
    """The newest first."""
    whole: bool = False

    def with_newer(self, ask: Ask) -> "Trail":
        """One that no longer goes on from what was read, as after a restore, is read afresh."""
        if self.entries:
            newest = self.entries[0]
            page = _read(ask, ShowAudit(after=newest.number - 1, last=PAGE))
            if page and page[-1] == newest:
                return self._replace(entries=page[:-1] + self.entries)
        page = _read(ask, ShowAudit(last=FIRST_PAGE))
        return Trail(page, whole=len(page) < FIRST_PAGE)

    def completed(self, ask: Ask) -> "Trail":
        entries, whole = list(self.entries), self.whole
        while not whole:
            entries += (page := _read(ask, ShowAudit(before=entries[-1].number, last=PAGE)))
            whole = len(page) < PAGE
        return Trail(tuple(entries), whole)

    def rows(self, containing: str) -> Rows:
        wanted = containing.strip().casefold()
        return {e.cells[0].text: e.cells for e in self.entries if wanted in e.searched}


def _read(ask: Ask, request: ShowAudit) -> tuple[Entry, ...]:
    events = ask(request)[::-1]
    return tuple(map(_entry, events, trail_in_words(events)))


def _entry(event: dict[str, Any], said: tuple[object, ...]) -> Entry:
    number, time, study, deed = map(str, said)
    cells = [Cell(number, muted=True), Cell(time, muted=True), Cell(study), Cell(deed)]
    return Entry(event["number"], event["hash"], f"{time} {study} {deed}".casefold(), cells)
