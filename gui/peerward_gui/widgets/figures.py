"""A headline number, and a list of points."""

from collections.abc import Iterable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QVBoxLayout

from peerward_gui.theme.icon import Drawing
from peerward_gui.theme.tokens import LARGE, MEDIUM, SMALL, Tone
from peerward_gui.widgets.buttons import Picture
from peerward_gui.widgets.layout import Card, add, column, row
from peerward_gui.widgets.text import Elided, Label


class Figure(Card):
    def __init__(self, name: str) -> None:
        super().__init__("")
        self.name, self.value = Elided(name, "caption"), Elided(role="figure")
        self.note, self.bar = Elided(role="caption"), QProgressBar(maximum=1000, textVisible=False)
        self.body.setSpacing(2)
        self.body.setContentsMargins(LARGE, MEDIUM, LARGE, MEDIUM)
        add(self.body, self.name, self.value, row((self.bar, 1), self.note))
        self.bar.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.bar.hide()

    def say(self, value: str, note: str = "", share: float | None = None) -> None:
        self.value.setText(value)
        self.note.setText(note)
        self.bar.setVisible(share is not None)
        self.bar.setValue(round(1000 * min(1, share or 0)))


def points(lines: Iterable[str], drawing: Drawing, tone: Tone) -> QVBoxLayout:
    listed = column(gap=SMALL)
    for line in lines:
        picture = Picture(drawing, 16, tone)
        point = row(picture, (Label(line, wrap=True), 1))
        point.setAlignment(picture, Qt.AlignmentFlag.AlignTop)
        add(listed, point)
    return listed
