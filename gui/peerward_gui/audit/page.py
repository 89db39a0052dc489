"""Who approved what, and what left this site for whom."""

from typing import Any

from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QLineEdit

from peerward_agent.cli.audit_text import trail_in_words, verdict_in_words
from peerward_agent.control import requests
from peerward_agent.imaging.notes import counted
from peerward_agent.progress import Progress
from peerward_gui.background import Task, asking, in_background
from peerward_gui.cells import Cell, Column, Rows
from peerward_gui.link import SiteLink
from peerward_gui.page import Page
from peerward_gui.remedies import for_the_window
from peerward_gui.theme.tokens import Tone
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import Card, add, row
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Label

_COLUMNS = Column("Entry", 72, True), Column("Time", 170), Column("Study", 170), Column("Event")

Entries = list[tuple[str, list[Cell]]]
"""Each with the text that a search looks in."""


class AuditPage(Page):
    def __init__(self, link: SiteLink) -> None:
        self.reload = Button("Refresh", self._load)
        self.verify = Button("Verify", self._verify, "primary", "privacy")
        subtitle = "Who approved what, and what left this site for whom. The newest is first."
        super().__init__(link, "Audit trail", subtitle, self.reload, self.verify)
        self._entries: Entries = []
        self._searching: Task | None = None
        self.search = QLineEdit(placeholderText="Search for a site, a study or a date")
        self.search.setAccessibleName("Search")
        self.search.setFixedWidth(320)
        self.table, self._count = Table("Audit trail", _COLUMNS), Label(role="caption")
        self._whole = Label(role="muted", wrap=True)
        self._whole.hide()
        card = Card("", row(self.search, None, self._count), (self.table, 1), self._whole)
        self._reading = Activity(link.home)
        add(self.body, self._reading, (card, 1))
        self.search.textChanged.connect(self._search)
        self.table.chosen.connect(self._spell_out)
        QShortcut(QKeySequence.StandardKey.Find, self, self.search.setFocus)

    def showEvent(self, event: QShowEvent) -> None:
        self._load()

    def _load(self) -> None:
        def work(progress: Progress) -> Entries:
            trail = trail_in_words(asking(self.link.home, requests.ShowAudit())(progress))
            return [_entry(*map(str, said)) for said in reversed(trail)]

        self._reading.run("" if self._entries else "Reading the trail", work, self._take)

    def _take(self, entries: Entries) -> None:
        self._entries = entries
        self._search()

    def _search(self) -> None:
        wanted, entries = self.search.text().strip().casefold(), self._entries

        def work(progress: Progress) -> Rows:
            return {cells[0].text: cells for text, cells in entries if wanted in text}

        if self._searching:
            self._searching.cancel()
        self._searching = in_background(self, work, self._show, self.activity.say)

    def _show(self, rows: Rows) -> None:
        self.table.fill(rows)
        some = f"{len(rows):,} of " if len(rows) < len(self._entries) else ""
        self._count.setText(some + counted(len(self._entries), "event"))
        self._spell_out()

    def _spell_out(self) -> None:
        """A row has room for only the start of a long list of sites."""
        self._whole.setVisible(self.table.key is not None)
        if self.table.key:
            self._whole.setText(self.table.rows[self.table.currentIndex().row()][-1].text)

    def _verify(self) -> None:
        step = "Comparing the trail with what peers hold"
        self.activity.ask(step, requests.VerifyAudit(), self._verified, self.verify)

    def _verified(self, found: dict[str, Any]) -> None:
        vouched: Tone = "good" if found["confirmed"] else "warning"
        text = for_the_window(" ".join(verdict_in_words(found)))
        self.activity.say(text, vouched if found["intact"] else "danger")


def _entry(number: str, time: str, study: str, event: str) -> tuple[str, list[Cell]]:
    cells = [Cell(number, muted=True), Cell(time, muted=True), Cell(study), Cell(event)]
    return f"{time} {study} {event}".casefold(), cells
