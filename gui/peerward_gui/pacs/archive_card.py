"""The list of archives. The selected one is tested, changed, removed and searched."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QLineEdit

from peerward_agent.imaging.pacs.archive import Archive, remove_archive
from peerward_agent.jobs.pacs_requests import TryPacs
from peerward_gui.pacs.archives import COLUMNS, Archives, archive_rows, facts, name_of
from peerward_gui.remedies import for_the_window
from peerward_gui.viewer.workers import Workers
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import Dialog, confirm
from peerward_gui.widgets.fields import field
from peerward_gui.widgets.figures import points
from peerward_gui.widgets.layout import Card, add, column, empty, row
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Label


class ArchiveCard(Card):
    def __init__(
        self, workers: Workers, change: Callable[[Archive | None], None], reload: Callable[[], None]
    ) -> None:
        super().__init__("Archives")
        self._workers, self._reload = workers, reload
        self.archives: Archives = {}
        self.table = Table("Archives", COLUMNS, most_rows=4)
        self._facts = Label(role="muted", wrap=True)
        self.test = Button("Test…", lambda: TrialDialog(self, workers, self.file))
        self.change = Button("Change…", lambda: change(self.archives[self.file]))
        self.remove = Button("Remove…", self._remove, "danger")
        self.activity = Activity(workers.home)
        buttons = row(self.test, self.change, None, self.remove)
        add(self.body, self.table, self._facts, buttons, self.activity)
        self.file = ""
        self.table.chosen.connect(self._mirror)

    def take(self, archives: Archives, chosen: str | None) -> None:
        self.archives = archives
        self.file = next((f for f in (chosen, self.file, *archives) if f and f in archives), "")
        wanted = self.file
        self.table.fill(archive_rows(archives))
        self.table.choose(wanted)
        self._mirror()

    def _mirror(self) -> None:
        self.file = self.table.key or self.file
        archive = self.archives.get(self.file)
        self._facts.setText(facts(archive))
        self.test.setEnabled(archive is not None)
        self.change.setEnabled(archive is not None)

    def _remove(self) -> None:
        file, home = Path(self.file), self._workers.home
        text = (
            "Its settings and its password are deleted. What was retrieved stays in the cache, and"
            " nothing in the PACS is touched. Data sets that name it need it added again."
        )

        def remove() -> None:
            self.activity.run(
                "", lambda _: remove_archive(home, file.stem), lambda _: self._reload()
            )

        name = name_of(self.file, self.archives[self.file])
        confirm(self, f"Remove {name}?", text, "Remove", remove)


class TrialDialog(Dialog):
    """It tests at once, without asking for any patient's data."""

    def __init__(self, card: ArchiveCard, workers: Workers, file: str) -> None:
        archive = card.archives[file]
        super().__init__(card, f"Test {name_of(file, archive)}", facts(archive), 560)
        self._workers, self._file = workers, Path(file)
        self.accession, self.activity, self._steps = QLineEdit(), Activity(workers.home), column()
        self.again = Button("Test again", self._test, "primary")
        self.accession.returnPressed.connect(self.again.click)
        hint = "With one, that exam is retrieved too, and nothing of it is kept."
        self.setMinimumHeight(380)
        self.fill(
            *(self._steps, self.activity, None, field("Accession number", self.accession, hint)),
            action=self.again,
            leave="Close",
        )
        self._test()

    def _test(self) -> None:
        job = TryPacs(self._file, self.accession.text().strip() or None)
        empty(self._steps)
        run = self._workers.pictures.run
        self.activity.run("Connecting", lambda progress: run(job, progress), self._show, self.again)

    def _show(self, steps: list[tuple[str, bool, str]]) -> None:
        passed = [for_the_window(f"{name}: {detail}") for name, ok, detail in steps if ok]
        add(self._steps, points(passed, "good", "good"))
        _, ok, detail = steps[-1]
        self.activity.say("" if ok else for_the_window(detail))
