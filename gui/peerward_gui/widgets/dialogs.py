"""Dialogs. None of them blocks, so the site's status stays live behind."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QFileDialog, QWidget

from peerward_gui.theme.current import theme
from peerward_gui.theme.tokens import LARGE, PAGE
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import Item, column, row
from peerward_gui.widgets.text import Label

Wanted = Literal["file", "folder", "new file"]


class Dialog(QDialog):
    def __init__(self, parent: QWidget, title: str, text: str, width: int = 480) -> None:
        super().__init__(parent.window())
        theme().dress(self)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Peerward")
        self.setMinimumWidth(width)
        self._words = column(Label(title, "figure", wrap=True), Label(text, "muted", wrap=True))

    def fill(self, *items: Item, action: Button | None = None, leave: str = "Cancel") -> None:
        self.leave = Button(leave, self.reject)
        buttons = row(None, self.leave, *([action] if action else []))
        self.setLayout(column(self._words, *items, buttons, gap=LARGE, margin=PAGE))
        self.resize(self.minimumWidth(), self.heightForWidth(self.minimumWidth()))
        self.open()


def confirm(
    parent: QWidget, question: str, text: str, verb: str, agreed: Callable[[], object]
) -> None:
    dialog = Dialog(parent, question, text)
    dialog.accepted.connect(agreed)
    dialog.fill(action=Button(verb, dialog.accept, "danger"))


def choose_path(
    parent: QWidget,
    title: str,
    wanted: Wanted,
    chosen: Callable[[Path], object],
    kinds: str = "",
    name: str = "",
) -> None:
    """`name` is where to start, or for a new file the name to suggest, with its ending."""
    dialog = _file_dialog(parent, title, "" if wanted == "new file" else name, kinds)
    if wanted == "new file":
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(name.rpartition(".")[2])
        dialog.selectFile("".join(c if c.isalnum() or c in " .-" else "_" for c in name))
    else:
        modes = QFileDialog.FileMode
        dialog.setFileMode(modes.Directory if wanted == "folder" else modes.ExistingFile)
    dialog.fileSelected.connect(lambda path: chosen(Path(path)))
    dialog.open()


def choose_files(parent: QWidget, title: str, chosen: Callable[[list[Path]], object]) -> None:
    dialog = _file_dialog(parent, title, "", "")
    dialog.setFileMode(QFileDialog.FileMode.ExistingFiles)
    dialog.filesSelected.connect(lambda paths: chosen(list(map(Path, paths))))
    dialog.open()


def _file_dialog(parent: QWidget, title: str, start: str, kinds: str) -> QFileDialog:
    dialog = QFileDialog(parent.window(), title, start, kinds)
    theme().dress(dialog)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    return dialog
