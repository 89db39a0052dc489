"""Buttons and pictures whose icons follow the theme."""

from collections.abc import Callable
from typing import Literal

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QPushButton, QWidget

from peerward_gui.theme.current import theme
from peerward_gui.theme.icon import Drawing, icon, renderer
from peerward_gui.theme.tokens import Tone

Role = Literal["plain", "primary", "quiet", "link", "danger", "sidebar"]
_INK = {"primary": "on_accent", "link": "accent", "danger": "danger", "sidebar": "sidebar_text"}


class Button(QPushButton):
    def __init__(
        self,
        text: str,
        clicked: Callable[[], object] | None = None,
        role: Role = "plain",
        drawing: Drawing | None = None,
    ) -> None:
        super().__init__()
        self.setProperty("role", role)
        self.setAutoDefault(False)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setIconSize(QSize(18, 18))
        self._clicked = clicked
        self._said: tuple[str | None, Drawing | None] = None, None
        self.clicked.connect(self._click)
        self.say(text, drawing)
        theme().changed.connect(self._ink)

    def say(self, text: str, drawing: Drawing | None = None) -> None:
        """Screens say the same after each poll, and a new icon would lay them out again."""
        if (text, drawing) == self._said:
            return
        self._said = text, drawing
        self.setText(f" {text}" if drawing and text else text)  # Qt has no gap after the icon
        self.setAccessibleName(text.strip())
        self._ink()

    def _click(self) -> None:
        if self._clicked:
            self._clicked()

    def _ink(self) -> None:
        if drawing := self._said[1]:
            token = _INK.get(self.property("role"), "muted")
            self.setIcon(icon(drawing, getattr(theme().colours, token)))


class Picture(QWidget):
    """An icon by itself, sharp at any scale."""

    def __init__(self, drawing: Drawing, size: int = 18, tone: Tone = "neutral") -> None:
        super().__init__()
        self.drawing, self.tone = drawing, tone
        self.setFixedSize(size, size)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            ink = theme().colours.of(self.tone)
            renderer(self.drawing, ink).render(painter, QRectF(self.rect()))
