"""What a screen says when it is empty, busy or in trouble."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QProgressBar, QWidget

from peerward_gui.theme.current import restyle
from peerward_gui.theme.icon import Drawing
from peerward_gui.theme.tokens import MEDIUM, SMALL, TIGHT, Tone
from peerward_gui.widgets.buttons import Picture
from peerward_gui.widgets.layout import column, row
from peerward_gui.widgets.text import Elided, Label


class Banner(QFrame):
    """Hidden while it has nothing to say."""

    def __init__(self, *actions: QWidget) -> None:
        super().__init__()
        self.setProperty("role", "banner")
        self._picture, self.label = Picture("info"), Label(wrap=True)
        self.label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        line = row(self._picture, (self.label, 1), *actions, gap=MEDIUM)
        line.setContentsMargins(MEDIUM, SMALL, MEDIUM, SMALL)
        self.setLayout(line)
        self.hide()

    def say(self, text: str, tone: Tone = "danger") -> None:
        self.label.setText(text)
        self._picture.drawing = "info" if tone in ("neutral", "accent") else tone
        self._picture.tone = tone
        self._picture.update()
        restyle(self, tone=tone)
        self.setVisible(bool(text))

    def clear(self) -> None:
        self.say("")


class EmptyState(QWidget):
    """Why there is nothing here, and what to do about it."""

    def __init__(self, drawing: Drawing, heading: str, text: str, *actions: QWidget) -> None:
        super().__init__()
        self.heading, self.text = Label(heading, "heading"), Label(text, "muted", wrap=True)
        for label in self.heading, self.text:
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.text.setMaximumWidth(440)
        picture, words = row(None, Picture(drawing, 36), None), row(None, (self.text, 20), None)
        buttons = row(None, *actions, None)
        buttons.setContentsMargins(0, TIGHT, 0, 0)
        self.setLayout(column(None, picture, self.heading, words, buttons, None))

    def say(self, heading: str, text: str) -> None:
        self.heading.setText(heading)
        self.text.setText(text)


class Busy(QWidget):
    """A job's step and progress. Hidden between jobs."""

    def __init__(self, *actions: QWidget) -> None:
        super().__init__()
        self._step, self._bar = Elided(role="muted"), QProgressBar()
        self._bar.setTextVisible(False)
        self.setLayout(row((column(self._step, self._bar, gap=TIGHT), 1), *actions, gap=MEDIUM))
        self.hide()

    def progress(self, step: str, done: int = 0, total: int = 0) -> None:
        self._step.setText(f"{step}: {done:,} of {total:,}" if total > 1 else f"{step}…")
        self._bar.setRange(0, 1000 if total > 1 else 0)
        self._bar.setValue(1000 * done // max(total, 1))
        self.show()

    def mirror(self, step: tuple[str, int, int] | None) -> None:
        if step:
            self.progress(*step)
        else:
            self.hide()
