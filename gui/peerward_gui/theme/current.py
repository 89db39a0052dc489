"""The theme in force. What paints itself connects a method of its own to `theme().changed`."""

from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from pathlib import Path
from string import Template
from typing import Literal

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QColor, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from peerward_gui.theme.tokens import DARK, LIGHT, Colours

Choice = Literal["system", "light", "dark"]
ICONS = Path(__file__).with_name("icons")

_Role = QPalette.ColorRole
_ROLES = {
    "window": [_Role.Window],
    "surface": [_Role.Base, _Role.Button, _Role.ToolTipBase],
    "sunken": [_Role.AlternateBase],
    "text": [_Role.WindowText, _Role.Text, _Role.ButtonText, _Role.ToolTipText],
    "faint": [_Role.PlaceholderText],
    "accent": [_Role.Highlight, _Role.Link, _Role.Accent],
    "on_accent": [_Role.HighlightedText],
}


class _OnShow(QObject):
    def __init__(self, parent: QObject, then: Callable[[QWidget], None]) -> None:
        super().__init__(parent)
        self._then = then

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Show and isinstance(watched, QWidget):
            self._then(watched)
        return False


class Theme(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.colours = LIGHT
        self.choice: Choice = "system"
        self._sheet, self._dresser = "", _OnShow(self, self._renew)
        QApplication.setStyle("Fusion")
        font = QApplication.font()
        font.setFamilies(["Segoe UI", "Inter", font.family()])
        QApplication.setFont(font)
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_system)

    def choose(self, choice: Choice) -> None:
        system = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        self.choice = choice
        self.colours = DARK if choice == "dark" or (choice == "system" and system) else LIGHT
        app = QApplication.instance()
        assert isinstance(app, QApplication)
        app.setPalette(_palette(self.colours))
        sheet = Template(Path(__file__).with_name("style.qss").read_text(encoding="utf-8"))
        self._sheet = sheet.substitute(asdict(self.colours), icons=ICONS.as_posix())
        for part in app.allWidgets():
            if part.isVisible() and part.styleSheet():
                self._renew(part)
        self.changed.emit()

    def dress(self, *parts: QWidget) -> None:
        """Each gets the sheet when it is shown. Restyling every screen at once would stall."""
        for part in parts:
            part.installEventFilter(self._dresser)
            self._renew(part)

    def _renew(self, part: QWidget) -> None:
        if part.styleSheet() != self._sheet:
            part.setStyleSheet("")  # replacing one sheet by another takes Qt three times as long
            part.setStyleSheet(self._sheet)

    def _follow_system(self) -> None:
        if self.choice == "system":
            self.choose("system")


@cache
def theme() -> Theme:
    return Theme()


def restyle(widget: QWidget, **properties: object) -> None:
    """Set properties that the style sheet selects on. Qt does not notice them by itself."""
    if any(widget.property(name) != value for name, value in properties.items()):
        for name, value in properties.items():
            widget.setProperty(name, value)
        widget.style().unpolish(widget)
        widget.style().polish(widget)


def _palette(colours: Colours) -> QPalette:
    palette = QPalette(QColor(colours.surface), QColor(colours.window))
    for token, roles in _ROLES.items():
        for role in roles:
            palette.setColor(role, QColor(getattr(colours, token)))
    for role in _ROLES["text"]:
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(colours.faint))
    return palette
