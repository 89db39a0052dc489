"""A table of `Cell`s, of any length: only what shows is drawn."""

import sys
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from peerward_gui.cells import Cell, Column, Rows
from peerward_gui.widgets.cell_painter import CellPainter
from peerward_gui.widgets.text import as_html

Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()
_DISPLAY = Qt.ItemDataRole.DisplayRole
_ROW, _HEADER = 36, 30


class _Model(QAbstractTableModel):
    def __init__(self, columns: Sequence[Column], parent: QTableView) -> None:
        super().__init__(parent)
        self.columns = columns
        self.keys: list[str] = []
        self.rows: list[list[Cell]] = []

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self.rows)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.columns)

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        text = self.rows[index.row()][index.column()].text
        if role == Qt.ItemDataRole.ToolTipRole and len(text) > 12:
            return as_html(text)
        return text if role in (_DISPLAY, Qt.ItemDataRole.AccessibleTextRole) else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return None
        if role == Qt.ItemDataRole.TextAlignmentRole:
            numeric, flag = self.columns[section].numeric, Qt.AlignmentFlag
            return (flag.AlignRight if numeric else flag.AlignLeft) | flag.AlignVCenter
        return self.columns[section].title if role == _DISPLAY else None


class Table(QTableView):
    chosen = Signal()
    """The selected row is another."""
    opened = Signal(str)
    """A row was clicked, or Enter was pressed on it."""

    def __init__(
        self, name: str, columns: Sequence[Column], whole: bool = False, most_rows: int = 0
    ) -> None:
        """For a page that scrolls, it is as tall as its rows: the `whole`, or up to `most_rows`."""
        super().__init__()
        self._model, self._most_rows = _Model(columns, self), sys.maxsize if whole else most_rows
        self.setModel(self._model)
        self.setItemDelegate(CellPainter(self, self._cell))
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setAutoScroll(not whole)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(_ROW)
        header = self.horizontalHeader()
        header.setFixedHeight(_HEADER)
        header.setSectionsClickable(False)
        header.setHighlightSections(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        for at, column in enumerate(columns):
            if column.width:
                header.resizeSection(at, column.width)
            else:
                header.setSectionResizeMode(at, QHeaderView.ResizeMode.Stretch)
        if whole:
            self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
            self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.selectionModel().selectionChanged.connect(self.chosen)
        self.clicked.connect(self._open)

    @property
    def key(self) -> str | None:
        selected = self.selectionModel().selectedRows()
        return self._model.keys[selected[0].row()] if selected else None

    @property
    def rows(self) -> list[list[Cell]]:
        return self._model.rows

    def fill(self, rows: Rows) -> None:
        """The selection stays with its key."""
        model, keys, cells = self._model, list(rows), list(rows.values())
        if keys != model.keys:
            selected = self.key
            model.beginResetModel()
            model.keys, model.rows = keys, cells
            model.endResetModel()
            self.choose(selected)
        elif cells != model.rows:
            model.rows = cells
            self.viewport().update()
        if self._most_rows:
            self.setFixedHeight(_HEADER + _ROW * min(len(keys), self._most_rows))

    def choose(self, key: str | None) -> None:
        if key is not None and key in self._model.keys:
            self.selectRow(self._model.keys.index(key))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentIndex().isValid():
            self._open(self.currentIndex())
        elif event.key() == Qt.Key.Key_Escape:
            self.clearSelection()
        else:
            super().keyPressEvent(event)

    def _open(self, index: QModelIndex) -> None:
        self.opened.emit(self._model.keys[index.row()])

    def _cell(self, row: int, column: int) -> tuple[Cell, Column]:
        return self._model.rows[row][column], self._model.columns[column]
