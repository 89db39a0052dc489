"""Paints a scene. It touches no widget, so a PNG can be painted in another thread."""

import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter

from peerward_gui.viewer.scene import Corners, Scene
from peerward_gui.viewer.session import Layer
from peerward_gui.viewer.viewport import Size, visible_part

INK = QColor("#e8edf4")
"""On film, which is black in either theme."""
_CORNERS = [
    down | across
    for down in (Qt.AlignmentFlag.AlignTop, Qt.AlignmentFlag.AlignBottom)
    for across in (Qt.AlignmentFlag.AlignLeft, Qt.AlignmentFlag.AlignRight)
]


def paint_picture(painter: QPainter, scene: Scene, view: Size, density: float = 1) -> None:
    box = scene.viewport.box(view, scene.size)
    codes, where = visible_part(scene.plane, box, view, density)
    greys = scene.viewport.greys(scene.plane).take(codes, mode="clip")
    height, width = greys.shape
    image = QImage(greys.data, width, height, width, QImage.Format.Format_Grayscale8)
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
    painter.drawImage(QRectF(*where), image.convertToFormat(QImage.Format.Format_RGB32))
    if scene.opinion and (layer := scene.layers.get(scene.slice)):
        left, top, right, bottom = layer.box
        seen = QRectF(
            QPointF(box.left + left * box.width, box.top + top * box.height),
            QPointF(box.left + right * box.width, box.top + bottom * box.height),
        )
        palette = scene.opinion.model.palettes[scene.display.colours]
        painter.drawImage(seen, _coloured(layer, palette, scene.display.opacity))


def paint_corners(painter: QPainter, corners: Corners, area: QRectF) -> None:
    """Each on a shade of its own, as the picture beneath may be white."""
    metrics = painter.fontMetrics()
    pad = metrics.height() / 4
    room = int(area.width() / 2 - 3 * pad)
    painter.setRenderHint(QPainter.RenderHint.Antialiasing)
    for lines, side in zip(corners, _CORNERS, strict=True):
        shown = [metrics.elidedText(line, Qt.TextElideMode.ElideRight, room) for line in lines]
        if text := "\n".join(filter(None, shown)):
            shade = painter.boundingRect(area, side, text).adjusted(-pad, -pad / 2, pad, pad / 2)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(0, 0, 0, 150))
            painter.drawRoundedRect(shade, pad, pad)
            painter.setPen(INK)
            painter.drawText(area, side, text)


def _coloured(layer: Layer, palette: bytes, opacity: float) -> QImage:
    """As `predict --explain` draws it: the colour fades to nothing with the evidence."""
    cover = np.rint(opacity * np.arange(256)).astype(np.uint8)
    pixels = np.column_stack([np.frombuffer(palette, np.uint8).reshape(256, 3), cover])[layer.heat]
    height, width = layer.heat.shape
    image = QImage(pixels.data, width, height, 4 * width, QImage.Format.Format_RGBA8888)
    return image.convertToFormat(QImage.Format.Format_ARGB32_Premultiplied)
