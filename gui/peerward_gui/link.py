"""What all screens share: the site's latest status, its data sets, and the study in view."""

from collections.abc import Callable
from typing import Any, Literal

from PySide6.QtCore import QObject, QTimer, Signal

from peerward_agent.data_sets import DataSets, read_data_sets
from peerward_gui.background import Task, ask, in_background
from peerward_gui.keeper import Keeper

POLL_MS, SEEK_MS, UNWATCHED_MS = 1000, 150, 10_000

State = Literal["connecting", "connected", "stopped", "failed"]


class SiteLink(QObject):
    changed = Signal()
    """After each poll."""
    data_changed = Signal()
    going = Signal(str, object)
    troubled = Signal(str)

    def __init__(self, keeper: Keeper, parent: QObject) -> None:
        super().__init__(parent)
        self.home, self.keeper = keeper.home, keeper
        self.state: State = "connecting"
        self.trouble = ""
        self.status: dict[str, Any] = {}
        """Empty until the daemon has answered, and then the last answer."""
        self.data_sets: DataSets = {}
        self.study: str | None = None
        self.watched = True
        """False while the window is minimised. It then asks only to keep the daemon running."""
        self._poll: Task | None = None
        self._timer = QTimer(self, singleShot=True)
        self._timer.timeout.connect(self.poll)

    @property
    def studies(self) -> list[dict[str, Any]]:
        return list(self.status.get("studies", ()))

    def open(self) -> None:
        self.poll()
        in_background(self, lambda _: read_data_sets(self.home), self.use_data, self.troubled.emit)

    def close(self) -> None:
        self.keeper.wanted = False
        self._timer.stop()
        if self._poll:
            self._poll.cancel()

    def use_data(self, data_sets: DataSets) -> None:
        self.data_sets = data_sets
        self.data_changed.emit()

    def go(self, page: str, then: Callable[[Any], object] | None = None) -> None:
        """Show another screen. `then` is called with it, once it is built."""
        self.going.emit(page, then)

    def poll(self) -> None:
        if self._poll is None:
            self._timer.stop()
            self._poll = in_background(self, lambda _: self.keeper.status(), self._hear, self._fail)

    def watch(self, watched: bool) -> None:
        was, self.watched = self.watched, watched
        if watched and not was and self._timer.isActive():
            self.poll()

    def start_site(self) -> None:
        self.keeper.wanted, self.state = True, "connecting"
        self.changed.emit()
        self.poll()

    def stop_site(self) -> None:
        from peerward_agent.control.requests import Stop

        self.keeper.wanted = False
        ask(self, self.home, Stop(), lambda _: None, self.troubled.emit)

    def _hear(self, status: dict[str, Any] | None) -> None:
        if status:
            self.status, self.state = status, "connected"
        elif not self.keeper.wanted and (self.status or self.keeper.may_start):
            self.state = "stopped"
        elif self.state != "failed":
            self.state = "connecting"
        self._go_on()

    def _fail(self, trouble: str) -> None:
        self.state, self.trouble = "failed", trouble
        self._go_on()

    def _go_on(self) -> None:
        self._poll = None
        usual = POLL_MS if self.watched else UNWATCHED_MS
        self._timer.start(SEEK_MS if self.state == "connecting" else usual)
        self.changed.emit()
