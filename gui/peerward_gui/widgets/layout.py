"""Rows, columns and cards, on the spacing scale."""

from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QBoxLayout,
    QFrame,
    QGridLayout,
    QHBoxLayout,
    QLayout,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from peerward_gui.theme.tokens import LARGE, MEDIUM, SMALL
from peerward_gui.widgets.text import Label

Part = QWidget | QLayout
Item = Part | tuple[Part, int] | None
"""A part, a part with its share of the spare room, or None for the spare room itself."""
Box = TypeVar("Box", bound=QBoxLayout)


def row(*items: Item, gap: int = SMALL, margin: int = 0) -> QHBoxLayout:
    return _box(QHBoxLayout(), items, gap, margin)


def column(*items: Item, gap: int = SMALL, margin: int = 0) -> QVBoxLayout:
    return _box(QVBoxLayout(), items, gap, margin)


def grid(*shares: int, gap: int = SMALL) -> QGridLayout:
    """With each column's share of the width."""
    made = QGridLayout()
    made.setSpacing(gap)
    made.setContentsMargins(0, 0, 0, 0)
    for place, share in enumerate(shares):
        made.setColumnStretch(place, share)
        made.setColumnMinimumWidth(place, 1)  # an empty column keeps its gap
    return made


def add(box: QBoxLayout, *items: Item) -> None:
    for item in items:
        part, share = item if isinstance(item, tuple) else (item, 0)
        if part is None:
            box.addStretch(1)
        elif isinstance(part, QWidget):
            box.addWidget(part, share)
        else:
            box.addLayout(part, share)


def empty(layout: QLayout) -> None:
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            empty(inner)


def panel(layout: QLayout) -> QWidget:
    """A layout as a widget, which can be hidden or disabled as one."""
    widget = QWidget()
    widget.setLayout(layout)
    return widget


def keep_room(widget: QWidget) -> None:
    """While it is hidden, so that what is beside it does not shift."""
    policy = widget.sizePolicy()
    policy.setRetainSizeWhenHidden(True)
    widget.setSizePolicy(policy)


def scrolling(layout: QLayout) -> QScrollArea:
    area, inside = QScrollArea(), panel(layout)
    inside.setObjectName("scrolled")
    area.setWidgetResizable(True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setWidget(inside)
    return area


def rule() -> QFrame:
    line = QFrame()
    line.setProperty("role", "rule")
    return line


class Card(QFrame):
    def __init__(self, heading: str, *items: Item, beside: Part | None = None) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self.body = column(gap=MEDIUM, margin=LARGE)
        self.setLayout(self.body)
        if heading:
            add(self.body, row((Label(heading, "heading"), 1), *([beside] if beside else [])))
        add(self.body, *items)


def _box(box: Box, items: tuple[Item, ...], gap: int, margin: int) -> Box:
    box.setSpacing(gap)
    box.setContentsMargins(margin, margin, margin, margin)
    add(box, *items)
    return box
