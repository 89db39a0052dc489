"""The worklist on screen. Only the rows in view are ever painted."""

from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QRectF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QHeaderView, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from peerward_gui.theme.current import theme
from peerward_gui.theme.icon import renderer
from peerward_gui.theme.tokens import MEDIUM, SMALL
from peerward_gui.viewer.bars import RIGHT, paint_bar, write
from peerward_gui.viewer.session import Session
from peerward_gui.viewer.wording import UNLIKE, percent
from peerward_gui.viewer.worklist import Entry, Order, figure
from peerward_gui.widgets.table import ROOT, Index
from peerward_gui.widgets.text import as_html

_ROW, _FIGURE = 48, 52


class Rows(QAbstractListModel):
    def __init__(self, parent: QTableView) -> None:
        super().__init__(parent)
        self.entries: list[Entry] = []
        self.classes: tuple[str, ...] = ()
        self.order: Order = ()

    def rowCount(self, parent: Index = ROOT) -> int:
        return len(self.entries)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        entry = self.entries[index.row()]
        if role == Qt.ItemDataRole.AccessibleTextRole:
            return f"{entry.input.name}, {self.percent(entry)}, {self.remark(entry)}"
        if role == Qt.ItemDataRole.ToolTipRole:
            unlike = entry.standing and entry.standing.unlike_training
            lines = entry.input.name, self.remark(entry), *([UNLIKE] if unlike else [])
            return as_html("\n".join(lines))
        return None

    def percent(self, entry: Entry) -> str:
        return percent(figure(entry.standing, self.order)) if entry.standing else ""

    def remark(self, entry: Entry) -> str:
        truth = entry.input.truth and f"labelled {entry.input.truth}"
        if not entry.standing:
            return truth or ("waiting" if self.classes else "not scored")
        calls = zip(self.classes, entry.standing.calls, strict=True)
        called = ", ".join(name for name, call in calls if call) or "no finding"
        if called == entry.input.truth:
            return f"{called}, as labelled"
        return f"{called} · {truth}" if truth else called


class WorklistView(QTableView):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self.rows, self._mirroring = session, Rows(self), False
        self.setModel(self.rows)
        self.setItemDelegate(_Row(self))
        self.setAccessibleName("Worklist")
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(_ROW)
        self.horizontalHeader().hide()
        self.verticalHeader().hide()
        self.selectionModel().currentChanged.connect(self._picked)

    def mirror(self, entries: list[Entry], classes: tuple[str, ...], order: Order) -> None:
        """The list stays scrolled where it was, and the case on screen stays selected."""
        rows, scrolled, self._mirroring = self.rows, self.verticalScrollBar().value(), True
        if resized := len(entries) != len(rows.entries):
            rows.beginResetModel()
        rows.entries, rows.classes, rows.order = entries, classes, order
        if resized:
            rows.endResetModel()
        self.setAutoScroll(False)
        self.setCurrentIndex(rows.index(self._current_row()))
        self.setAutoScroll(True)
        self.verticalScrollBar().setValue(scrolled)
        self.viewport().update()
        self._mirroring = False

    def step(self, by: int) -> None:
        if self.rows.entries:
            row = max(0, min(self._current_row() + by, len(self.rows.entries) - 1))
            self.setCurrentIndex(self.rows.index(row))

    def _current_row(self) -> int:
        reading, entries = self._session.reading, self.rows.entries
        return entries.index(reading.entry) if reading and reading.entry in entries else -1

    def _picked(self, index: QModelIndex) -> None:
        if index.isValid() and not self._mirroring:
            self._session.select(self.rows.entries[index.row()])


class _Row(QStyledItemDelegate):
    def __init__(self, view: WorklistView) -> None:
        super().__init__(view)
        self._view = view

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        view, colours, whole = self._view, theme().colours, QRectF(option.rect)
        rows, entry = view.rows, view.rows.entries[index.row()]
        painter.save()
        if view.currentIndex() == index:
            painter.fillRect(whole, QColor(colours.accent_soft))
            edge = colours.accent if view.hasFocus() else colours.faint
            painter.fillRect(QRectF(whole.x(), whole.y(), 3, whole.height()), QColor(edge))
        painter.fillRect(whole.adjusted(0, whole.height() - 1, 0, 0), QColor(colours.border))
        line = QRectF(whole.x() + MEDIUM, whole.y() + 5, whole.width() - 2 * MEDIUM, 20)
        words = line.adjusted(0, 0, -_FIGURE - SMALL if entry.standing else 0, 0)
        write(painter, words, entry.input.name, colours.text, cut=Qt.TextElideMode.ElideLeft)
        below = words.translated(0, 18)
        if entry.standing and entry.standing.unlike_training:
            sign = QRectF(below.x(), below.y() + 3, 14, 14)
            renderer("warning", colours.warning).render(painter, sign)
            below.adjust(18, 0, 0, 0)
        write(painter, below, rows.remark(entry), colours.muted, size=12)
        if entry.standing:
            write(painter, line, rows.percent(entry), colours.text, RIGHT, strong=True)
            track = QRectF(line.right() - _FIGURE, below.center().y() - 2, _FIGURE, 4)
            paint_bar(painter, track, figure(entry.standing, rows.order), colours.accent)
        painter.restore()
