"""A probability as a name, a figure and a bar, in the worklist and beside the image."""

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QColor, QFont, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractButton, QSizePolicy, QWidget

from peerward_gui.theme.current import theme
from peerward_gui.theme.tokens import SMALL
from peerward_gui.viewer.wording import percent
from peerward_gui.widgets.text import as_html

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def paint_bar(painter: QPainter, track: QRectF, share: float, colour: str) -> None:
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    painter.setPen(Qt.PenStyle.NoPen)
    for width, ink in (track.width(), theme().colours.outline), (share * track.width(), colour):
        painter.setBrush(QColor(ink))
        painter.drawRoundedRect(QRectF(track.x(), track.y(), width, track.height()), 2, 2)


def write(
    painter: QPainter,
    area: QRectF,
    text: str,
    colour: str,
    side: Qt.AlignmentFlag = LEFT,
    size: int = 13,
    strong: bool = False,
    cut: Qt.TextElideMode = Qt.TextElideMode.ElideRight,
) -> int:
    """One line, cut short if need be. Returns its width."""
    font = painter.font()
    font.setPixelSize(size)
    font.setWeight(QFont.Weight.DemiBold if strong else QFont.Weight.Normal)
    painter.setFont(font)
    painter.setPen(QColor(colour))
    shown = painter.fontMetrics().elidedText(text, cut, int(area.width()))
    painter.drawText(area, side | Qt.TextFlag.TextSingleLine, shown)
    return painter.fontMetrics().horizontalAdvance(shown)


class ColourScale(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.colours = bytes(3 * 256)
        self.setFixedHeight(6)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            scale = QImage(self.colours, 256, 1, 3 * 256, QImage.Format.Format_RGB888)
            painter.drawImage(self.rect(), scale)


class ClassBar(QAbstractButton):
    """Choosing it shows the evidence for its class."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.probability: float | None = None
        self.called = self.explained = False
        self.setToolTip(as_html(f"Show the evidence for {name}"))
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def mirror(self, probability: float | None, called: bool, explained: bool) -> None:
        self.probability, self.called, self.explained = probability, called, explained
        figure = "" if probability is None else percent(probability)
        self.setAccessibleName(f"{self.name} {figure}{', called' if called else ''}")
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(120, 36)

    def paintEvent(self, event: QPaintEvent) -> None:
        colours, whole = theme().colours, QRectF(self.rect())
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            behind = colours.sunken if self.underMouse() else "transparent"
            painter.setBrush(QColor(colours.accent_soft if self.explained else behind))
            painter.setPen(QColor(colours.accent if self.hasFocus() else "transparent"))
            painter.drawRoundedRect(whole.adjusted(0.5, 0.5, -0.5, -0.5), 6, 6)
            line = QRectF(SMALL, 3, whole.width() - 2 * SMALL, 20)
            figure = "\N{EN DASH}" if self.probability is None else percent(self.probability)
            taken = write(painter, line, figure, colours.text, RIGHT, strong=self.called) + SMALL
            room = line.adjusted(0, 0, -taken - 40 * self.called, 0)
            taken = write(painter, room, self.name, colours.text, strong=self.called) + SMALL
            if self.called:
                write(painter, line.adjusted(taken, 1, 0, 0), "called", colours.accent, size=11)
            ink = colours.accent if self.called else colours.faint
            paint_bar(painter, QRectF(SMALL, 26, line.width(), 4), self.probability or 0, ink)
