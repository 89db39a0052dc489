"""Labels and tool tips. Qt would render as HTML what peers and files chose to call themselves."""

import html
from typing import Literal

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QSizePolicy

from peerward_gui.theme.current import restyle
from peerward_gui.theme.tokens import Tone

Role = Literal["title", "figure", "heading", "strong", "body", "muted", "caption", "pill"]


def as_html(text: str) -> str:
    """For tool tips, which always render HTML."""
    return f'<span style="white-space: pre-wrap">{html.escape(text)}</span>' if text else ""


class Label(QLabel):
    def __init__(self, text: str = "", role: Role = "body", wrap: bool = False) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setProperty("role", role)
        self.setWordWrap(wrap)
        self.setText(text)
        if wrap:
            self.setMinimumWidth(1)  # or one long path would widen the window


class Elided(Label):
    """One line that is cut short, and never widens the window."""

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        shown = self.fontMetrics().elidedText(
            self.text(), Qt.TextElideMode.ElideRight, self.width() + 1
        )
        self.setToolTip(as_html(self.text()) if shown != self.text() else "")
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment(), shown)


class Pill(Label):
    def __init__(self, text: str = "", tone: Tone = "neutral") -> None:
        super().__init__(role="pill")
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.say(text, tone)

    def say(self, text: str, tone: Tone) -> None:
        self.setText(text)
        restyle(self, tone=tone)
