"""What a search found: to read in the viewer, to save, and to send back."""

import shutil
from pathlib import Path

from PySide6.QtWidgets import QAbstractItemView

from peerward_agent.files import replacing
from peerward_agent.imaging.notes import counted
from peerward_agent.imaging.pacs.archive import Archive, read_archive
from peerward_agent.imaging.pacs.worklist import Entry
from peerward_agent.jobs.pacs_requests import Delivered, SendResults
from peerward_agent.progress import Progress
from peerward_gui.link import SiteLink
from peerward_gui.pacs.found import COLUMNS, Found, delivery_in_words, what_is_written
from peerward_gui.viewer.dialogs import show_skipped
from peerward_gui.viewer.models import Source
from peerward_gui.viewer.wording import CAUTION
from peerward_gui.viewer.workers import Workers
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import choose_path, confirm
from peerward_gui.widgets.layout import Card, add, row
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Elided, Label


class WorklistCard(Card):
    _found: Found

    def __init__(self, link: SiteLink, workers: Workers) -> None:
        self.save = Button("Save…", self._choose_where, drawing="save")
        self.view = Button("Open in the Viewer", self._view, "primary", "viewer")
        super().__init__("Worklist", beside=row(self.save, self.view))
        self._link, self._workers = link, workers
        self._summary, self._chosen = Label(role="muted", wrap=True), Elided(role="muted")
        self.table, self.activity = Table("Worklist", COLUMNS), Activity(link.home, stoppable=True)
        self.table.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.left_out = Button("", lambda: show_skipped(self, self._found.ranked.skipped), "link")
        self.send = Button("Send results…", self._check_the_address, drawing="leaves")
        foot = row((self._chosen, 1), self.left_out, self.send)
        caution = Elided(CAUTION, "caption")
        add(self.body, self._summary, self.activity, (self.table, 1), foot, caution)
        self.table.chosen.connect(self._count)

    def take(self, found: Found) -> None:
        self._found, skipped = found, found.ranked.skipped
        self._summary.setText(found.summary())
        self.activity.say("\n".join(found.ranked.warnings), "warning")
        self.table.clearSelection()
        self.table.fill(found.rows)
        self.left_out.say(f"{len(skipped):,} left out")
        self.left_out.setVisible(bool(skipped))
        self.view.setEnabled(bool(found.rows))
        self._count()

    def _entries(self) -> tuple[Entry, ...]:
        spans, entries = (
            self.table.selectionModel().selection(),
            self._found.ranked.worklist.entries,
        )
        places = {at for span in spans.toList() for at in range(span.top(), span.bottom() + 1)}
        return tuple(entries[at] for at in sorted(places))

    def _count(self) -> None:
        count = len(self._entries())
        hint = "Select exams to send their results. Shift and Ctrl select more."
        self._chosen.setText(f"{counted(count, 'exam')} selected" if count else hint)
        self.send.setEnabled(count > 0)

    def _view(self) -> None:
        found, source = self._found, self._found.query.source
        models = {study["id"]: study["model_id"] for study in self._link.studies}
        model: Source = source if models.get(source) == found.ranked.worklist.model else found.model
        self._link.go("viewer", lambda page: page.viewer.open_search(found.file, model))

    def _choose_where(self) -> None:
        choose_path(
            self, "Save the worklist", "new file", self._save, "CSV (*.csv)", "worklist.csv"
        )

    def _save(self, out: Path) -> None:
        file = self._found.file

        def work(_: Progress) -> None:
            with replacing(out, private=True) as draft:
                shutil.copyfile(file, draft)

        said = f"Saved {out}. It names patients."
        self.activity.run("", work, lambda _: self.activity.say(said, "good"))

    def _check_the_address(self) -> None:
        """The PACS may have been changed since the search."""
        found, entries = self._found, self._entries()

        def ask(archive: Archive) -> None:
            question = f"Add research results to {counted(len(entries), 'exam')}?"
            text = what_is_written(archive, found, entries)
            confirm(self, question, text, "Send", lambda: self._send(found, entries))

        self.activity.run("", lambda _: read_archive(found.query.pacs), ask)

    def _send(self, found: Found, entries: tuple[Entry, ...]) -> None:
        job = SendResults(found.query.pacs, found.model, entries, found.query.finding)

        def work(progress: Progress) -> Delivered:
            delivered = self._workers.models.run(job, progress)
            found.mark(delivered)
            return delivered

        def show(delivered: Delivered) -> None:
            self.table.viewport().update()
            said = delivery_in_words(delivered, entries)
            self.activity.say(said, "danger" if delivered.failed else "good")

        self.activity.run("Preparing the results", work, show, self.send, self.save, self.table)
