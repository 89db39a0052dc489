"""The window: first run, then the sidebar and one screen at a time."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from PySide6.QtCore import QEvent, QSettings, QSize, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QMainWindow, QStackedWidget, QWidget

from peerward_agent.places import has_site
from peerward_gui.background import Task, in_background
from peerward_gui.first_run import FirstRun
from peerward_gui.keeper import Keeper
from peerward_gui.link import SiteLink
from peerward_gui.page import LivePage
from peerward_gui.screens import SCREENS
from peerward_gui.sidebar import Sidebar
from peerward_gui.theme.current import Choice, theme
from peerward_gui.theme.icon import icon
from peerward_gui.theme.tokens import LARGE, PAGE
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import column, panel, row
from peerward_gui.widgets.notices import Banner, EmptyState

Then = Callable[[Any], object] | None


class Window(QMainWindow):
    def __init__(self, keeper: Keeper, page: str | None = None) -> None:
        super().__init__()
        self._settings = settings = QSettings()
        chosen: Any = settings.value("window/theme", theme().choice)
        theme().choose(chosen if chosen in get_args(Choice) else "system")
        self.link = link = SiteLink(keeper, self)
        self.pages: dict[str, LivePage] = {}
        self._current = str(page or settings.value("window/page"))
        self._loading: Task | None = None
        self.sidebar, self._stack = Sidebar(link), QStackedWidget()
        self._waiting = EmptyState("logo", "", "")
        self._stack.addWidget(self._waiting)
        self.start = Button("Start", link.start_site)
        self.banner = Banner(self.start)
        self._fault = Banner(Button("Dismiss", lambda: self._complain("")))
        self._notices = panel(column(self.banner, self._fault))
        self._notices.setContentsMargins(PAGE, LARGE, PAGE, 0)
        self._notices.hide()
        self._views = QStackedWidget()
        content = column(self._notices, (self._stack, 1), gap=0)
        self._views.addWidget(panel(row(self.sidebar, (content, 1), gap=0)))
        self.setCentralWidget(self._views)
        self.setWindowTitle("Peerward")
        self.setWindowIcon(icon("logo", "#ffffff", 64))
        self.setAcceptDrops(True)
        self.setMinimumSize(1000, 560)
        self.resize(QSize(1320, 820).boundedTo(self.screen().availableSize() * 0.94))
        if geometry := settings.value("window/geometry"):
            self.restoreGeometry(geometry)
        QShortcut(QKeySequence("Ctrl+Q"), self, self.close)
        link.changed.connect(self._mirror)
        link.going.connect(self._go)
        link.troubled.connect(self._complain)
        self.first_run = None if has_site(keeper.home) else FirstRun(keeper.home, self._founded)
        theme().dress(self.sidebar, self._notices, self._waiting)
        if self.first_run:
            theme().dress(self.first_run)
            self._views.setCurrentIndex(self._views.addWidget(self.first_run))
        else:
            QTimer.singleShot(0, self, self._open)

    @property
    def page(self) -> QWidget | None:
        return self._stack.currentWidget()

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.WindowStateChange:
            self.link.watch(not self.isMinimized())
        super().changeEvent(event)

    def closeEvent(self, event: QCloseEvent) -> None:
        self._settings.setValue("window/geometry", self.saveGeometry())
        self._settings.setValue("window/theme", theme().choice)
        self._settings.setValue("window/page", self._current)
        self.link.close()
        if self._loading:
            self._loading.cancel()
        for page in self.pages.values():
            page.shut_down()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if self._views.currentIndex() == 0 and _files(event):
            _take_a_copy(event)

    def dropEvent(self, event: QDropEvent) -> None:
        paths = _files(event)
        _take_a_copy(event)
        self._go("viewer", lambda page: page.viewer.open_files(paths))

    def _founded(self) -> None:
        self._current = "peers"
        self._views.setCurrentIndex(0)
        self._open()

    def _open(self) -> None:
        self.link.open()
        self._go(self._current if self._current in SCREENS else "peers", None)

    def _go(self, key: str, then: Then) -> None:
        self._current = key
        self.sidebar.mark(key)
        if self._loading:
            self._loading.cancel()

        def build(kind: type[LivePage]) -> None:
            self.pages[key] = kind(self.link)
            self._stack.addWidget(self.pages[key])
            theme().dress(self.pages[key])
            # Building it and first showing it each take long enough.
            QTimer.singleShot(
                1, self, lambda: self._go(key, then) if self._current == key else None
            )

        if key not in self.pages:
            self._loading = in_background(
                self, lambda _: SCREENS[key].load(), build, self._complain
            )
            return
        self._mirror()
        if then:
            then(self.pages[key])

    def _mirror(self) -> None:
        link, page = self.link, self.pages.get(self._current)
        if page:
            usable = link.state in ("connected", "connecting") or not page.needs_daemon
            page.setEnabled(usable)
            ready = link.status or not page.needs_daemon
            self._stack.setCurrentWidget(page if ready else self._waiting)
        self._waiting.say("Starting this site…" if link.state == "connecting" else "", "")
        self.start.setVisible(link.state == "stopped" and link.keeper.may_start)
        if link.state == "failed":
            self.banner.say(f"This site cannot run, and Peerward keeps trying. {link.trouble}")
        elif link.state == "stopped":
            self.banner.say("This site is stopped. Its studies go on once it runs.", "warning")
        elif link.state == "connecting" and link.status:
            self.banner.say("Starting this site again. Its studies go on by themselves.", "warning")
        else:
            self.banner.clear()
        self._notices.setVisible(not (self.banner.isHidden() and self._fault.isHidden()))
        if link.status:
            self.setWindowTitle(f"{link.status['name']} - Peerward")

    def _complain(self, text: str) -> None:
        self._fault.say(text)
        self._mirror()


def _take_a_copy(event: QDropEvent) -> None:
    event.setDropAction(Qt.DropAction.CopyAction)  # after a move, the source would delete them
    event.accept()


def _files(event: QDropEvent) -> list[Path]:
    return [Path(url.toLocalFile()) for url in event.mimeData().urls() if url.isLocalFile()]
