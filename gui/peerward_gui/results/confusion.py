"""The confusion matrix. A cell opens its cases."""

from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QFont, QKeyEvent, QPainter, QPen
from PySide6.QtWidgets import (
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from peerward_agent.imaging.notes import counted
from peerward_gui.results.readout import Square
from peerward_gui.theme.current import theme
from peerward_gui.widgets.table import ROOT, Index
from peerward_gui.widgets.text import as_html

_DISPLAY = Qt.ItemDataRole.DisplayRole


class _Matrix(QAbstractTableModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.down, self.across, self.squares = list[str](), list[str](), list[list[Square]]()

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self.down)

    def columnCount(self, parent: Index = ROOT) -> int:
        return len(self.across)

    def at(self, index: Index) -> Square:
        return self.squares[index.row()][index.column()]

    def data(self, index: Index, role: int = _DISPLAY) -> Any:
        said = f"{self.at(index).title}: {counted(len(self.at(index).cases), 'case')}"
        if role == Qt.ItemDataRole.ToolTipRole:
            return as_html(said)
        return said if role == Qt.ItemDataRole.AccessibleTextRole else None

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _DISPLAY) -> Any:
        names = self.across if orientation == Qt.Orientation.Horizontal else self.down
        return names[section] if role == _DISPLAY else None


class _Heat(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        model, colours = index.model(), theme().colours
        assert isinstance(model, _Matrix)
        square, rect = model.at(index), QRectF(option.rect).adjusted(2, 2, -2, -2)
        fill = QColor(colours.accent if square.right else colours.danger)
        fill.setAlphaF(0.08 + 0.42 * square.share)
        marked = option.state & (QStyle.StateFlag.State_HasFocus | QStyle.StateFlag.State_MouseOver)
        font = QFont(option.font)
        font.setPixelSize(16)
        font.setWeight(QFont.Weight.DemiBold)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(QColor(colours.text), 1.5) if marked else QPen(Qt.PenStyle.NoPen))
        painter.setBrush(fill if square.cases else QColor(colours.sunken))
        painter.drawRoundedRect(rect, 6, 6)
        painter.setFont(font)
        painter.setPen(QColor(colours.text if square.cases else colours.muted))
        painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, f"{len(square.cases):,}")
        painter.restore()


class Confusion(QTableView):
    opened = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.setObjectName("matrix")
        self.setAccessibleName("Confusion matrix")
        self.matrix = _Matrix(self)
        self.setModel(self.matrix)
        self.setItemDelegate(_Heat(self))
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setMouseTracking(True)
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self.verticalHeader().setMaximumWidth(160)
        for header, least in (self.horizontalHeader(), 64), (self.verticalHeader(), 36):
            header.setMinimumSectionSize(least)
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
            header.setSectionsClickable(False)
            header.setTextElideMode(Qt.TextElideMode.ElideRight)
        self.clicked.connect(self._open)

    def fill(self, down: list[str], across: list[str], squares: list[list[Square]]) -> None:
        self.matrix.beginResetModel()
        self.matrix.down, self.matrix.across, self.matrix.squares = down, across, squares
        self.matrix.endResetModel()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.currentIndex().isValid():
            self._open(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _open(self, index: QModelIndex) -> None:
        if (square := self.matrix.at(index)).cases:
            self.opened.emit(square)
