"""The parts of a form."""

import os
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

from PySide6.QtCore import QDate, Qt, Signal
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QComboBox, QDateEdit, QLineEdit, QPlainTextEdit, QWidget

from peerward_gui.theme.tokens import TIGHT
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import Wanted, choose_path
from peerward_gui.widgets.layout import column, panel, row
from peerward_gui.widgets.text import Label


def field(name: str, editor: QWidget, hint: str = "") -> QWidget:
    editor.setAccessibleName(name)
    hints = [Label(hint, "caption", wrap=True)] if hint else []
    made = column(Label(name, "strong"), editor, *hints, gap=TIGHT)
    made.setAlignment(Qt.AlignmentFlag.AlignTop)
    return panel(made)


class Choices(QComboBox):
    """`activated` tells of the operator's choice, and never of a refill."""

    def __init__(self, options: Mapping[Any, str] | None = None, chosen: Any = None) -> None:
        super().__init__()
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMaxVisibleItems(16)
        self._options: dict[Any, str] = {}
        self.offer(options or {}, chosen)

    @property
    def value(self) -> Any:
        return list(self._options)[self.currentIndex()] if self.currentIndex() >= 0 else None

    def offer(self, options: Mapping[Any, str], chosen: Any) -> None:
        """The first one is taken, if `chosen` is not among them."""
        if list(options.items()) != list(self._options.items()):
            self._options = dict(options)
            self.clear()
            self.addItems(list(options.values()))
        self.choose(chosen)

    def choose(self, chosen: Any) -> None:
        self.setCurrentIndex(list(self._options).index(chosen) if chosen in self._options else 0)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling past a form must not change its answers."""
        event.ignore()


class Day(QDateEdit):
    def __init__(self, day: QDate) -> None:
        super().__init__(day)
        self.setCalendarPopup(True)
        self.setDisplayFormat("yyyy-MM-dd")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    @property
    def value(self) -> date:
        return date(*self.date().getDate())

    def wheelEvent(self, event: QWheelEvent) -> None:
        event.ignore()


class PathField(QWidget):
    changed = Signal()

    def __init__(self, title: str, wanted: Wanted, kinds: str = "", blank: str = "") -> None:
        super().__init__()
        self.edit, self._told = QLineEdit(placeholderText=blank), ""
        self.edit.setAccessibleName(title)
        self.edit.editingFinished.connect(self._tell)
        self.browse = Button(
            "Browse…", lambda: choose_path(self, title, wanted, self._take, kinds, self.edit.text())
        )
        self.setLayout(row((self.edit, 1), self.browse))

    @property
    def path(self) -> str | None:
        """Without the quotes that Windows puts around a copied path. Links are not followed."""
        typed = self.edit.text().strip().strip('"')
        return os.path.abspath(os.path.expanduser(typed)) if typed else None  # noqa: PTH100, PTH111

    def put(self, path: str | None) -> None:
        self._told = path or ""
        self.edit.setText(self._told)

    def _take(self, path: Path) -> None:
        self.edit.setText(str(path))
        self._tell()

    def _tell(self) -> None:
        if self.edit.text() != self._told:
            self._told = self.edit.text()
            self.changed.emit()


class CodeBox(QPlainTextEdit):
    """For an invitation, or other text to copy."""

    def __init__(self, height: int = 96, read_only: bool = False) -> None:
        super().__init__()
        self.setFixedHeight(height)
        self.setTabChangesFocus(True)
        self.setReadOnly(read_only)


class Disclosure(QWidget):
    """What few people need, folded away."""

    def __init__(self, title: str, inside: QWidget) -> None:
        super().__init__()
        self._title, self._inside = title, inside
        self.button = Button(title, self._turn, "link", "plus")
        self.setLayout(column(row(self.button, None), inside))
        inside.hide()

    def _turn(self) -> None:
        self._inside.setVisible(self._inside.isHidden())
        self.button.say(self._title, "plus" if self._inside.isHidden() else "minus")
