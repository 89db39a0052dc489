"""Line icons: SVG files drawn in `currentColor`, on a grid of 24."""

from functools import cache
from pathlib import Path

from PySide6.QtCore import QByteArray, Qt
from PySide6.QtGui import QIcon, QPainter, QPixmap
from PySide6.QtSvg import QSvgRenderer

from peerward_gui.theme.current import ICONS

Drawing = str | Path
"""The name of a file in `theme/icons`, or the path of another."""


@cache
def renderer(drawing: Drawing, colour: str) -> QSvgRenderer:
    path = drawing if isinstance(drawing, Path) else ICONS / f"{drawing}.svg"
    return QSvgRenderer(QByteArray(path.read_bytes().replace(b"currentColor", colour.encode())))


@cache
def icon(drawing: Drawing, colour: str, size: int = 18) -> QIcon:
    made = QIcon()
    for ratio in 1, 2, 3:
        pixmap = QPixmap(size * ratio, size * ratio)
        pixmap.fill(Qt.GlobalColor.transparent)
        with QPainter(pixmap) as painter:
            renderer(drawing, colour).render(painter)
        made.addPixmap(pixmap)
    return made
