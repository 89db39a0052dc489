"""The views on screen as one PNG: whole, at full size, and with what they show written beneath."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetrics, QImage, QPainter

from peerward_agent.files import replacing
from peerward_gui.theme.tokens import DARK
from peerward_gui.viewer import wording
from peerward_gui.viewer.painting import INK, paint_corners, paint_picture
from peerward_gui.viewer.scene import Scene

_LEAST_SIDE = 768
"""A small picture is enlarged, so that the words can be read."""
_WRAPPED = Qt.AlignmentFlag.AlignTop | Qt.TextFlag.TextWordWrap


def save_png(scenes: Sequence[Scene], out: Path, font: QFont, identifying: bool) -> None:
    scale = max(1, _LEAST_SIDE / max(scenes[0].size))
    width, height = [math.ceil(scale * side - 1e-6) for side in scenes[0].size]
    pane = max(width, height // 2, _LEAST_SIDE // 2)
    font.setPixelSize(margin := max(14, pane // 56))
    captions = ["\n".join(caption(scene)) for scene in scenes]
    room = QRectF(margin, height + margin, pane - 2 * margin, 10**6)
    metrics = QFontMetrics(font)
    below = max(metrics.boundingRect(room.toRect(), _WRAPPED, text).height() for text in captions)
    sheet = QImage(pane * len(scenes), height + below + 2 * margin, QImage.Format.Format_RGB32)
    sheet.fill(QColor(DARK.film))
    with QPainter(sheet) as painter:
        painter.setFont(font)
        painter.fillRect(0, height, sheet.width(), sheet.height(), QColor(DARK.surface))
        for scene, text in zip(scenes, captions, strict=True):
            whole = replace(scene.viewport)
            whole.fit()
            paint_picture(painter, scene._replace(viewport=whole), (pane, height))
            if scene.display.annotations or identifying:
                area = QRectF(margin, margin, pane - 2 * margin, height - 2 * margin)
                paint_corners(painter, scene.corners(identifying), area)
            painter.setPen(INK)
            painter.drawText(room, _WRAPPED, text)
            painter.translate(pane, 0)
    with replacing(out) as path:
        path.write_bytes(_encoded(sheet))


def caption(scene: Scene) -> list[str]:
    lines, opinion = [], scene.opinion
    if opinion and (verdict := opinion.verdict):
        model = opinion.model
        figures = zip(model.classes, verdict.probabilities, verdict.calls, strict=True)
        lines += [
            f"{wording.TITLES[model.variant]} · {wording.origin(model)}",
            " · ".join(f"{n} {wording.percent(p)}{' (called)' * c}" for n, p, c in figures),
            wording.surprise(model, verdict),
            wording.evidence(model, opinion.label, opinion.method) * (scene.slice in scene.layers),
            wording.UNLIKE * verdict.unlike_training,
            model.calibration,
        ]
    return [*filter(None, lines), wording.CAUTION]


def _encoded(sheet: QImage) -> bytes:
    """By Pillow, which lets the window's thread run meanwhile."""
    from PIL import Image

    from peerward_agent.learning.maps.overlay import as_png

    rgb = sheet.convertToFormat(QImage.Format.Format_RGB888)
    size, pixels = (rgb.width(), rgb.height()), bytes(rgb.constBits())
    image = Image.frombytes("RGB", size, pixels, "raw", "RGB", rgb.bytesPerLine())
    return as_png(image, {"Disclaimer": wording.CAUTION})
