"""The hospital's archives: reach them, search them with a model, and send results back."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QCoreApplication, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QStackedLayout

from peerward_agent.imaging.pacs.archive import Archive
from peerward_gui.background import in_background
from peerward_gui.link import SiteLink
from peerward_gui.pacs.archive_card import ArchiveCard
from peerward_gui.pacs.archive_form import ArchiveForm
from peerward_gui.pacs.archives import Archives, known_archives
from peerward_gui.pacs.found import Found, Query, search
from peerward_gui.pacs.search_card import SearchCard
from peerward_gui.pacs.worklist_card import WorklistCard
from peerward_gui.page import LivePage, Page
from peerward_gui.theme.tokens import LARGE, Tone
from peerward_gui.viewer.workers import Workers
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import Card, add, column, panel, row, scrolling
from peerward_gui.widgets.notices import EmptyState

_SUBTITLE = "Search the hospital's archive with a model. Nothing here leaves the hospital."
_IDLE = (
    "No search yet",
    "Choose a model and some days, and press Search. The chest exams of those days are scored and"
    " ranked here.",
)
_RUNNING = "Searching", "You can use the other screens meanwhile."
_STOPPED = (
    "The search has stopped",
    "Scores are saved in batches, and Resume goes on from the last.",
)


class _Watched(Activity):
    """Tells when a step ends, be it done, failed or cancelled."""

    ended = Signal()

    def __init__(self, home: Path) -> None:
        super().__init__(home, stoppable=True)

    def say(self, text: str, tone: Tone = "danger") -> None:
        super().say(text, tone)
        self.ended.emit()


class PacsPage(LivePage):
    needs_daemon = False

    def __init__(self, link: SiteLink) -> None:
        super().__init__(link)
        self._workers = workers = Workers(link.home, partial(in_background, self))
        self._unfinished: Query | None = None
        self._has_found = False
        self.form: ArchiveForm | None = None
        self.add = Button("Add a PACS", partial(self._edit, None), drawing="plus")
        self.overview = Page(link, "PACS", _SUBTITLE, self.add)
        self.archives = ArchiveCard(workers, self._edit, self._load)
        self.search, self.searching = SearchCard(workers, self._search), _Watched(link.home)
        self.worklist, self._idle = WorklistCard(link, workers), EmptyState("table", *_IDLE)
        self._no_worklist = Card("", (self._idle, 1))
        left = scrolling(column(self.archives, self.search, None, gap=LARGE))
        left.setFixedWidth(390)
        right = column(self.searching, (self.worklist, 1), (self._no_worklist, 1), gap=LARGE)
        self._content = panel(row(left, (right, 1), gap=LARGE))
        self._empty = EmptyState(
            "archive",
            "No PACS yet",
            "With one, a table of accession numbers is all the data that a study needs, and a"
            " finished model can search past exams.",
            Button("Add a PACS", partial(self._edit, None), "primary", "plus"),
        )
        add(self.overview.body, (self._content, 1), (self._empty, 1))
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self.overview)
        self._content.hide()
        self._empty.hide()
        for signal in self.searching.ended, self.search.changed, self.archives.table.chosen:
            signal.connect(self._mirror)
        if app := QCoreApplication.instance():
            app.aboutToQuit.connect(self.shut_down)
        self._mirror()

    def refresh(self) -> None:
        self.search.take(self.link.studies)

    def shut_down(self) -> None:
        self._workers.close()

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._load()

    def _load(self, chosen: str | None = None) -> None:
        def take(archives: Archives) -> None:
            self.archives.take(archives, chosen)
            self._content.setVisible(bool(archives))
            self.add.setVisible(bool(archives))
            self._empty.setVisible(not archives)

        self.overview.activity.run("", lambda _: known_archives(self.link.home), take)

    def _edit(self, archive: Archive | None) -> None:
        if self.form is None:
            self.form = ArchiveForm(self.link, self._edited)
            self._stack.addWidget(self.form)
        self.form.begin(archive)
        self._stack.setCurrentWidget(self.form)

    def _edited(self, file: str | None) -> None:
        self._stack.setCurrentWidget(self.overview)
        self._load(file)

    def _search(self) -> None:
        if (query := self.search.query(self.archives.file)) is None:
            self.searching.say("Finish a study first, or take a model from a file.", "warning")
        elif self.worklist.activity.running:
            self.searching.say("Results are being sent. Wait for that, or cancel it.", "warning")
        else:
            self._unfinished, self._has_found = query, False
            work = partial(search, self._workers, query)
            self.searching.run("Loading the model", work, self._show, self.search)
            self._mirror()

    def _show(self, found: Found) -> None:
        self._unfinished, self._has_found = None, True
        self.worklist.take(found)
        self._mirror()

    def _mirror(self) -> None:
        running, query = self.searching.running, self.search.query(self.archives.file)
        stopped = not running and query is not None and query == self._unfinished
        self.search.go.say("Resume" if stopped else "Search")
        self._idle.say(*(_RUNNING if running else _STOPPED if stopped else _IDLE))
        self.worklist.setVisible(self._has_found)
        self._no_worklist.setVisible(not self._has_found)
