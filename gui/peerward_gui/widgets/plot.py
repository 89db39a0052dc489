"""Lines on two axes. It has no legend and no titles, as pyqtgraph would render them as HTML."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtGui import QFont
from PySide6.QtWidgets import QSizePolicy, QWidget

from peerward_gui.theme.current import theme
from peerward_gui.widgets.layout import column

_MANY_POINTS = 1500
"""Beyond this, Qt takes too long to draw wide, smooth lines."""


class Line(NamedTuple):
    x: Sequence[float]
    y: Sequence[float]
    series: int
    """Which colour. Below zero it is a thin grey line, behind the others."""
    dashed: bool = False


class Plot(QWidget):
    def __init__(self, name: str, whole_x: bool = False) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setMinimumSize(200, 110)
        self.lines: Mapping[str, Line] = {}
        self._curves: list[Any] = []
        self._view, grid = pg.GraphicsView(), pg.GraphicsLayout()
        self._view.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._box = pg.ViewBox(enableMenu=False, enableMouse=False, defaultPadding=0.06)
        self._axes = [pg.AxisItem(side, linkView=self._box) for side in ("left", "bottom")]
        font = QFont(self.font())
        font.setPixelSize(11)
        for axis in self._axes:
            axis.setStyle(tickFont=font, maxTickLevel=0, tickLength=0, tickAlpha=255)
            axis.setStyle(hideOverlappingLabels=False)
            axis.setZValue(-1000)
        left, bottom = self._axes
        left.setGrid(255)
        left.setWidth(40)
        left.setTickDensity(1.2)
        if whole_x:
            spacing = bottom.tickSpacing
            bottom.tickSpacing = lambda *span: [(_whole(spacing(*span)), 0)]
        grid.setContentsMargins(0, 0, 12, 0)
        grid.setSpacing(0)
        grid.addItem(left, 0, 0)
        grid.addItem(self._box, 0, 1)
        grid.addItem(bottom, 1, 1)
        self._view.setCentralItem(grid)
        self.setLayout(column(self._view))
        theme().changed.connect(self._dress)
        self._dress()

    def frame(self, x: tuple[float, float], y: tuple[float, float]) -> None:
        self._box.setRange(xRange=x, padding=0.01)
        self._box.setRange(yRange=y, padding=0.06)  # or the outer labels would be cut off

    def draw(self, lines: Mapping[str, Line]) -> None:
        self.lines, colours = lines, theme().colours
        while len(self._curves) < len(lines):
            self._curves.append(pg.PlotCurveItem())
            self._box.addItem(self._curves[-1], ignoreBounds=True)
        for curve in self._curves[len(lines) :]:
            curve.setData([], [])
        smooth = sum(len(line.x) for line in lines.values()) < _MANY_POINTS
        for curve, line in zip(self._curves, lines.values(), strict=False):
            grey = line.series < 0
            pen = pg.mkPen(colours.outline if grey else colours.of_series(line.series))
            pen.setWidthF(1 if grey else 2)
            pen.setCapStyle(Qt.PenCapStyle.RoundCap)
            pen.setStyle(Qt.PenStyle.DashLine if line.dashed else Qt.PenStyle.SolidLine)
            x, y = np.asarray(line.x, float), np.asarray(line.y, float)
            if len(x) == 1:  # a lone point would not show
                x, y = x + np.array([-0.02, 0.02]), y.repeat(2)
                pen.setWidthF(6)
            curve.setZValue(-1 if grey else 0)
            curve.setData(x, y, pen=pen, antialias=smooth, skipFiniteCheck=True)

    def _dress(self) -> None:
        colours = theme().colours
        self._view.setBackground(colours.surface)
        for axis in self._axes:
            axis.setPen(colours.surface)
            axis.setTickPen(colours.border)
            axis.setTextPen(colours.muted)
        self.draw(self.lines)


def _whole(levels: list[tuple[float, float]]) -> int:
    return max(1, int(levels[0][0])) if levels else 1
