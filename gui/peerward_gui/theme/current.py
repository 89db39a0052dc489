"""The theme in force. What paints itself connects a method of its own to `theme().changed`."""

from dataclasses import asdict
from functools import cache
from pathlib import Path
from string import Template
from typing import Literal

from PySide6.QtCore import QObject, Qt, Signal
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


class Theme(QObject):
    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.colours = LIGHT
        self.choice: Choice = "system"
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
        app.setStyleSheet("")  # replacing one sheet by another takes Qt three times as long
        app.setPalette(_palette(self.colours))
        sheet = Template(Path(__file__).with_name("style.qss").read_text(encoding="utf-8"))
        app.setStyleSheet(sheet.substitute(asdict(self.colours), icons=ICONS.as_posix()))
        self.changed.emit()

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
