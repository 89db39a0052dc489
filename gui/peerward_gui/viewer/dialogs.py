"""The viewer's two tables: what was left out of the worklist, and the mouse and keys."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, Qt
from PySide6.QtWidgets import QDialog, QHeaderView, QTableView, QWidget

from peerward_agent.imaging.source import Skipped
from peerward_gui.theme.tokens import LARGE, MEDIUM
from peerward_gui.viewer.wording import sentence
from peerward_gui.viewer.worklist_view import Index
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import Card, column, row
from peerward_gui.widgets.text import as_html

Pairs = Sequence[tuple[str, str]]
_ROOT = QModelIndex()
_CONTROLS = (
    ("Window and level", "Drag, or Ctrl and an arrow. Across is width, up and down is level"),
    ("Zoom", "Right-drag, Ctrl and the wheel, or + and -"),
    ("Pan", "Middle-drag, or Shift and drag, or Shift and an arrow"),
    ("What a plain drag does", "W for the window, P to pan, Z to zoom"),
    ("Slices", "The wheel, Up and Down, Home and End, or the rail on the right"),
    ("Next slice with a map", "N"),
    ("Previous and next case", "Page Up and Page Down, or Left and Right"),
    ("Window presets", "1 to 7"),
    ("Invert", "I"),
    ("Fit", "F, or double-click"),
    ("Reset", "R"),
    ("Hide or show the map", "M"),
    ("Hide or show annotations", "A"),
    ("Side by side", "C"),
    ("Open, and save as PNG", "Ctrl+O and Ctrl+S"),
)


def show_skipped(parent: QWidget, skipped: Sequence[Skipped]) -> None:
    pairs = [(each.image, sentence(each.reason)) for each in skipped]
    _show(parent, "Left out of the worklist", ("What", "Why"), pairs)


def show_controls(parent: QWidget) -> None:
    _show(parent, "Mouse and keys", ("For", "Use"), _CONTROLS)


def _show(parent: QWidget, title: str, headings: tuple[str, str], pairs: Pairs) -> None:
    dialog, table = QDialog(parent), QTableView()
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    table.setModel(_Pairs(table, headings, pairs))
    table.setShowGrid(False)
    table.setTabKeyNavigation(False)
    table.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
    table.verticalHeader().hide()
    table.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
    table.verticalHeader().setDefaultSectionSize(30)
    table.horizontalHeader().setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    table.horizontalHeader().setStretchLastSection(True)
    table.setColumnWidth(0, 250)
    close = row(None, Button("Close", dialog.close, "primary"))
    dialog.setLayout(column((Card(title, table), 1), close, gap=MEDIUM, margin=LARGE))
    dialog.resize(820, 190 + 30 * min(max(len(pairs), 3), len(_CONTROLS)))
    dialog.open()


class _Pairs(QAbstractTableModel):
    def __init__(self, parent: QTableView, headings: tuple[str, str], pairs: Pairs) -> None:
        super().__init__(parent)
        self._headings, self._pairs = headings, pairs

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self._pairs)

    def columnCount(self, parent: Index = _ROOT) -> int:
        return 2

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        across = orientation == Qt.Orientation.Horizontal
        return self._headings[section] if across and role == Qt.ItemDataRole.DisplayRole else None

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        text = self._pairs[index.row()][index.column()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return as_html(text)
        return text if role == Qt.ItemDataRole.DisplayRole else None
