"""One slow step at a time: its progress, and then what went wrong."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtWidgets import QWidget

from peerward_agent.progress import Progress
from peerward_gui.background import Task, asking, in_background
from peerward_gui.theme.tokens import Tone
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import column
from peerward_gui.widgets.notices import Banner, Busy

if TYPE_CHECKING:
    from peerward_agent.control.requests import Request


class Activity(QWidget):
    """Takes no room while it has nothing to say. A new step cancels the one before."""

    def __init__(self, home: Path, stoppable: bool = False) -> None:
        super().__init__()
        self._home = home
        self._task: Task | None = None
        self._held: tuple[QWidget, ...] = ()
        self.busy = Busy(*([Button("Cancel", self.clear, "quiet")] if stoppable else []))
        self.banner = Banner()
        self.setLayout(column(self.busy, self.banner))
        self.hide()

    @property
    def running(self) -> bool:
        return self._task is not None

    def run(
        self,
        step: str,
        work: Callable[[Progress], Any],
        done: Callable[[Any], object],
        *held: QWidget,
    ) -> None:
        """The `held` widgets are disabled meanwhile. With no `step`, no progress is shown."""
        self.clear()
        self._held = held
        for widget in held:
            widget.setEnabled(False)

        def finish(result: Any) -> None:
            self.clear()
            done(result)

        self._task = in_background(self, work, finish, self.say, self._progress)
        self._progress(step, 0, 0)

    def ask(
        self, step: str, request: "Request", done: Callable[[Any], object], *held: QWidget
    ) -> None:
        self.run(step, asking(self._home, request), done, *held)

    def say(self, text: str, tone: Tone = "danger") -> None:
        if self._task:
            self._task.cancel()
        for widget in self._held:
            widget.setEnabled(True)
        self._task, self._held = None, ()
        self.busy.hide()
        self.banner.say(text, tone)
        self.setVisible(bool(text))

    def clear(self) -> None:
        self.say("")

    def _progress(self, step: str, done: int, total: int) -> None:
        if step:
            self.busy.progress(step, done, total)
            self.show()
