"""The network as this site sees it: itself in the middle, and its peers around."""

import math
import re
import time
from functools import cache

from PySide6.QtCore import QLineF, QPointF, QRectF, QSize, Qt, QTimer, Signal
from PySide6.QtGui import (
    QColor,
    QFont,
    QHideEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QPixmap,
)
from PySide6.QtWidgets import QWidget

from peerward_gui.peers.network import MOVING, TONES, Peer
from peerward_gui.theme.current import theme

_FRAME_MS = 66
_CROWD = 10
_OWN_RADIUS = 30
_DOT_MIDDLE = QPointF(5, 5)
_STROKES = {
    "online": Qt.PenStyle.SolidLine,
    "relayed": Qt.PenStyle.DashLine,
    "offline": Qt.PenStyle.DotLine,
}


class NetworkPicture(QWidget):
    picked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("A picture of the network. The table says the same.")
        self.setMinimumSize(260, 260)
        self._name, self._peers = "", dict[str, Peer]()
        self._selected: str | None = None
        self._still, self._still_of = QPixmap(), object()
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self._frames = QTimer(self, interval=_FRAME_MS)
        self._frames.timeout.connect(self.update)

    def mirror(self, name: str, peers: dict[str, Peer], selected: str | None) -> None:
        self._name, self._peers, self._selected = name, peers, selected
        moving = any(max(peer.sending, peer.receiving) >= MOVING for peer in peers.values())
        if moving != self._frames.isActive():
            (self._frames.start if moving else self._frames.stop)()
        self.update()

    def hideEvent(self, event: QHideEvent) -> None:
        self._frames.stop()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for key, place in self._places().items():
            if QLineF(place, event.position()).length() < 1.5 * self._radius:
                self.picked.emit(key)

    def paintEvent(self, event: QPaintEvent) -> None:
        """Only the dots are drawn for each frame, as this runs for as long as a study does."""
        colours, middle, ratio = theme().colours, self._middle, self.devicePixelRatioF()
        peers = [(peer.name, peer.reach, peer.said["relays"]) for peer in self._peers.values()]
        shown = self._name, peers, self._selected, colours, self.size(), ratio
        if shown != self._still_of:
            self._still, self._still_of = self._paint_still(), shown
        with QPainter(self) as painter:
            painter.drawPixmap(0, 0, self._still)
            for key, place in self._places().items():
                link, peer = QLineF(middle, place), self._peers[key]
                clear = _OWN_RADIUS + 26 * (link.dy() > abs(link.dx()))  # its caption is below it
                start = link.pointAt(clear / link.length())
                end = link.pointAt(1 - self._radius / link.length())
                _flow(painter, QLineF(start, end), peer.sending, _dot(colours.accent, ratio))
                _flow(painter, QLineF(end, start), peer.receiving, _dot(colours.good, ratio))

    def _paint_still(self) -> QPixmap:
        colours, places, middle = theme().colours, self._places(), self._middle
        by_name = {peer.name: places[key] for key, peer in self._peers.items()}
        still = _blank(self.size(), self.devicePixelRatioF(), colours.surface)
        with QPainter(still) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for key, peer in self._peers.items():
                start = next((by_name[r] for r in peer.said["relays"] if r in by_name), middle)
                ink = colours.outline if peer.reach != "relayed" else colours.accent
                painter.setPen(QPen(QColor(ink), 1.5, _STROKES[peer.reach]))
                painter.drawLine(start, places[key])
            for key, peer in self._peers.items():
                tone = TONES[peer.reach]
                if key == self._selected:
                    _disc(painter, places[key], self._radius + 5, colours.surface, colours.accent)
                self._node(painter, places[key], peer.name, colours.behind(tone), colours.of(tone))
            self._node(painter, middle, self._name, colours.accent, colours.on_accent, "This site")
        return still

    @property
    def _radius(self) -> float:
        return 26 if len(self._peers) < _CROWD else max(5, min(16, 330 / len(self._peers)))

    @property
    def _middle(self) -> QPointF:
        """Lower, where all the peers are above it."""
        return QPointF(self.width() / 2, self.height() * (0.5 if len(self._peers) > 2 else 0.62))

    def _places(self) -> dict[str, QPointF]:
        count = len(self._peers)
        across = min(self.width() / 2 - (70 if count < _CROWD else 40), 340)
        down = min(self.height() / 2 - 50, 1.35 * across)
        turns = [-0.12, 0.12] if count == 2 else [place / count for place in range(count)]
        angles = (2 * math.pi * (turn - 0.25) for turn in turns)
        return {
            key: self._middle + QPointF(across * math.cos(angle), down * math.sin(angle))
            for key, angle in zip(self._peers, angles, strict=True)
        }

    def _node(
        self, painter: QPainter, at: QPointF, name: str, fill: str, ink: str, caption: str = ""
    ) -> None:
        colours, font, crowded = theme().colours, QFont(self.font()), len(self._peers) >= _CROWD
        radius = _OWN_RADIUS if caption else self._radius
        _disc(painter, at, radius, fill, fill if caption else ink)
        if radius < 12:
            return
        font.setPixelSize(round(0.6 * radius) + 1)
        font.setWeight(QFont.Weight.DemiBold)
        painter.setFont(font)
        painter.setPen(QColor(ink))
        initials = "".join(re.findall(r"\d{1,2}|\b\w", name)[:2]).upper()
        square = QRectF(at.x() - radius, at.y() - radius, 2 * radius, 2 * radius)
        painter.drawText(square, Qt.AlignmentFlag.AlignCenter, initials)
        font.setPixelSize(11 if crowded else 12)
        font.setWeight(QFont.Weight.Normal)
        painter.setFont(font)
        metrics = painter.fontMetrics()
        text = metrics.elidedText(
            caption or name, Qt.TextElideMode.ElideRight, 70 if crowded else 136
        )
        width = metrics.horizontalAdvance(text) + 4
        away = (radius + (11 if crowded else 16)) * (-1 if at.y() < self._middle.y() - 1 else 1)
        label = QRectF(at.x() - width / 2, at.y() + away - 8, width, 16)
        painter.fillRect(label, QColor(colours.surface))
        painter.setPen(QColor(colours.text))
        painter.drawText(label, Qt.AlignmentFlag.AlignCenter, text)


def _flow(painter: QPainter, line: QLineF, rate: float, dot: QPixmap) -> None:
    """More dots for more bytes."""
    dots = min(6, 2 + int(math.log10(rate / MOVING))) if rate >= MOVING else 0
    for number in range(dots):
        at = line.pointAt((time.monotonic() / 2 + number / dots) % 1)
        painter.drawPixmap(at - _DOT_MIDDLE, dot)


@cache
def _dot(colour: str, ratio: float) -> QPixmap:
    dot = _blank(QSize(10, 10), ratio, "transparent")
    with QPainter(dot) as painter:
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        _disc(painter, _DOT_MIDDLE, 3, colour, colour)
    return dot


def _blank(size: QSize, ratio: float, colour: str) -> QPixmap:
    blank = QPixmap(size * ratio)
    blank.setDevicePixelRatio(ratio)
    blank.fill(QColor(colour))
    return blank


def _disc(painter: QPainter, at: QPointF, radius: float, fill: str, edge: str) -> None:
    painter.setPen(QPen(QColor(edge), 1.5))
    painter.setBrush(QColor(fill))
    painter.drawEllipse(at, radius, radius)
