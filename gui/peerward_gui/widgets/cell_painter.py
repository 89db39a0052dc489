"""Draws a `Cell`: plain text, a pill, a curve's dot or a bar."""

from collections.abc import Callable

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QPainter
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from peerward_gui.cells import Cell, Column
from peerward_gui.theme.current import theme

_PADDING, _DOT, _PILL = 10, 10, 22


class CellPainter(QStyledItemDelegate):
    def __init__(self, table: QTableView, cell: Callable[[int, int], tuple[Cell, Column]]) -> None:
        super().__init__(table)
        self._cell = cell

    def paint(
        self,
        painter: QPainter,
        option: QStyleOptionViewItem,
        index: QModelIndex | QPersistentModelIndex,
    ) -> None:
        colours, (cell, column) = theme().colours, self._cell(index.row(), index.column())
        painter.save()
        whole, font, flag = QRectF(option.rect), QFont(option.font), Qt.AlignmentFlag
        if option.state & QStyle.StateFlag.State_Selected:
            painter.fillRect(whole, QColor(colours.accent_soft))
        elif option.state & QStyle.StateFlag.State_HasFocus:
            painter.fillRect(whole, QColor(colours.sunken))
        painter.fillRect(whole.adjusted(0, whole.height() - 1, 0, 0), QColor(colours.border))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        room, middle = whole.adjusted(_PADDING, 0, -_PADDING, -1), whole.center().y()
        ink = colours.muted if cell.muted else colours.text
        side = flag.AlignRight if column.numeric else flag.AlignLeft
        if cell.strong or cell.pill:
            font.setWeight(QFont.Weight.DemiBold)
        if cell.pill:
            font.setPixelSize(12)
        painter.setFont(font)
        if cell.pill:
            width = min(room.width(), painter.fontMetrics().horizontalAdvance(cell.text) + 20)
            room, side = QRectF(room.left(), middle - _PILL / 2, width, _PILL), flag.AlignHCenter
            _round(painter, room, colours.behind(cell.pill))
            ink = colours.of(cell.pill)
        if cell.series is not None:
            colour = colours.of_series(cell.series) if cell.series >= 0 else colours.faint
            _round(painter, QRectF(room.left(), middle - _DOT / 2, _DOT, _DOT), colour)
            room.setLeft(room.left() + _DOT + 8)
        if cell.bar is not None:
            track = QRectF(room.left(), middle - 3, room.width() * 0.45, 6)
            _round(painter, track, colours.border)
            room.setLeft(track.right() + _PADDING)
            track.setWidth(track.width() * cell.bar)
            _round(painter, track, colours.accent)
        text = painter.fontMetrics().elidedText(
            cell.text.replace("\n", " "), Qt.TextElideMode.ElideRight, int(room.width())
        )
        painter.setPen(QColor(ink))
        painter.drawText(room, side | flag.AlignVCenter, text)
        painter.restore()


def _round(painter: QPainter, rect: QRectF, colour: str) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(colour))
    painter.drawRoundedRect(rect, rect.height() / 2, rect.height() / 2)
