"""Who approved what, and what left this site for whom."""

from collections.abc import Callable
from typing import Any

from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QLineEdit

from peerward_agent.cli.audit_text import verdict_in_words
from peerward_agent.control import requests
from peerward_agent.progress import Progress
from peerward_gui.audit.trail import COLUMNS, Ask, Trail
from peerward_gui.background import Task, asking, in_background
from peerward_gui.cells import Rows
from peerward_gui.link import SiteLink
from peerward_gui.page import Page
from peerward_gui.remedies import for_the_window
from peerward_gui.theme.tokens import Tone
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import Card, add, row
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Label


class AuditPage(Page):
    def __init__(self, link: SiteLink) -> None:
        self.reload = Button("Refresh", self._refresh)
        self.verify = Button("Verify", self._verify, "primary", "privacy")
        subtitle = "Who approved what, and what left this site for whom. The newest is first."
        super().__init__(link, "Audit trail", subtitle, self.reload, self.verify)
        self._trail = Trail()
        self._searching: Task | None = None
        self.search = QLineEdit(placeholderText="Search for a site, a study or a date")
        self.search.setAccessibleName("Search")
        self.search.setFixedWidth(320)
        self.table, self._count = Table("Audit trail", COLUMNS), Label(role="caption")
        self._whole = Label(role="muted", wrap=True)
        self._whole.hide()
        card = Card("", row(self.search, None, self._count), (self.table, 1), self._whole)
        self._reading = Activity(link.home)
        add(self.body, self._reading, (card, 1))
        self.search.textChanged.connect(self._search)
        self.table.chosen.connect(self._spell_out)
        QShortcut(QKeySequence.StandardKey.Find, self, self.search.setFocus)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        self._read(self._trail.with_newer)

    def _read(self, more: Callable[[Ask], Trail]) -> None:
        def work(progress: Progress) -> Trail:
            def ask(request: requests.ShowAudit) -> Any:
                progress(step, 0, 0)  # where a cancelled reading ends
                return asking(self.link.home, request)(progress)

            return more(ask)

        step = "" if self._trail.entries else "Reading the trail"
        self._reading.run(step, work, self._take)

    def _take(self, trail: Trail) -> None:
        self._trail = trail
        self._search()
        if not trail.whole:
            self._read(trail.completed)

    def _search(self) -> None:
        wanted, trail = self.search.text(), self._trail
        if self._searching:
            self._searching.cancel()
        self._searching = in_background(
            self, lambda _: trail.rows(wanted), self._show, self.activity.say
        )

    def _show(self, rows: Rows) -> None:
        self.table.fill(rows)
        read = len(self._trail.entries)
        some = f"{len(rows):,} of " if len(rows) < read else ""
        more = "" if self._trail.whole else " so far"
        self._count.setText(f"{some}{read:,} {'entry' if read == 1 else 'entries'}{more}")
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
        if not found["intact"]:  # what was read earlier may not be what the trail says now
            self._read(Trail().with_newer)
        vouched: Tone = "good" if found["confirmed"] else "warning"
        text = for_the_window(" ".join(verdict_in_words(found)))
        self.activity.say(text, vouched if found["intact"] else "danger")
