"""Window, zoom and pan. Views that are side by side share one of these, and so are linked."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging.formats import grey
from peerward_agent.jobs.view_requests import Plane, Window

CT_PRESETS = {
    "Lung": Window(-600, 1500),
    "Mediastinum": Window(50, 350),
    "Pulmonary vessels": Window(100, 700),
    "Upper abdomen": Window(60, 400),
    "Bone": Window(400, 1800),
}
AS_STORED, FULL_RANGE = "As stored", "Full range"
LEAST_ZOOM, MOST_ZOOM = 0.25, 64.0
_PIXELS_TO_DOUBLE = 200

Size = tuple[float, float]
Point = tuple[float, float]


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


@dataclass
class Viewport:
    window: Window | None = None
    inverted: bool = False
    zoom: float = 1.0
    """At 1 the whole picture just fits."""
    middle: Point = (0.5, 0.5)
    """The place in the middle of the view, as shares of the picture."""

    def reset(self, plane: Plane) -> None:
        self.window, self.inverted = plane.window or CT_PRESETS["Lung"], False
        self.fit()

    def fit(self) -> None:
        self.zoom, self.middle = 1.0, (0.5, 0.5)

    def box(self, view: Size, picture: Size) -> Box:
        """Where the whole picture lies in the view."""
        scale = self.zoom * min(view[0] / picture[0], view[1] / picture[1])
        width, height = scale * picture[0], scale * picture[1]
        left, top = view[0] / 2 - self.middle[0] * width, view[1] / 2 - self.middle[1] * height
        return Box(left, top, width, height)

    def pan(self, by: Point, view: Size, picture: Size) -> None:
        """Some of the picture always stays in view."""
        box = self.box(view, picture)
        x, y = self.middle[0] - by[0] / box.width, self.middle[1] - by[1] / box.height
        self.middle = min(max(x, 0), 1), min(max(y, 0), 1)

    def magnify(self, factor: float, about: Point, view: Size, picture: Size) -> None:
        zoom = min(max(self.zoom * factor, LEAST_ZOOM), MOST_ZOOM)
        growth, self.zoom = zoom / self.zoom - 1, zoom
        by = growth * (view[0] / 2 - about[0]), growth * (view[1] / 2 - about[1])
        self.pan(by, view, picture)

    def drag_window(self, by: Point, plane: Plane) -> None:
        """To the right is wider and down is darker, in steps that suit the window's width."""
        if self.window:
            full = full_range(plane)
            reach = 4 * max(full.width, (plane.window or full).width)
            width = self.window.width * 2 ** (by[0] / _PIXELS_TO_DOUBLE)
            darker = -by[1] if plane.inverse != self.inverted else by[1]
            pace = max(self.window.width, full.width / 50) / (2 * _PIXELS_TO_DOUBLE)
            centre = self.window.centre + darker * pace
            self.window = Window(
                min(max(centre, full.centre - reach), full.centre + reach),
                min(max(width, 2 * plane.step), reach),
            )

    def greys(self, plane: Plane) -> NDArray[np.uint8]:
        """What each of the plane's codes looks like."""
        centre, width = self.window or full_range(plane)
        values = plane.first + plane.step * np.arange(plane.levels)
        shares = grey.ramp(values, centre - width / 2, centre + width / 2 - plane.step)
        if plane.curve is not None:
            shares = plane.curve[np.rint(shares * (len(plane.curve) - 1)).astype(np.intp)]
        return grey.to_grey(1 - shares if plane.inverse != self.inverted else shares)


def full_range(plane: Plane) -> Window:
    width = plane.levels * plane.step
    return Window(plane.first + width / 2, width)


def presets(plane: Plane, is_ct: bool) -> dict[str, Window]:
    own = {AS_STORED: plane.window} if plane.window else {}
    return own | (CT_PRESETS if is_ct else {}) | {FULL_RANGE: full_range(plane)}


def visible_part(
    plane: Plane, box: Box, view: Size, density: float
) -> tuple[NDArray[np.uint16], Box]:
    """The codes that are in view, at no less than the screen's resolution, and where they lie."""
    rows, columns = plane.codes[0].shape
    spare = min(columns / box.width, rows / box.height) / density
    level = min(max(0, math.floor(math.log2(spare))), len(plane.codes) - 1)
    codes = plane.codes[level]
    across, down = box.width / columns * 2**level, box.height / rows * 2**level

    def span(start: float, step: float, length: float, count: int) -> slice:
        first = min(max(0, math.floor(-start / step) - 1), count - 1)
        return slice(first, max(first + 1, min(count, math.ceil((length - start) / step) + 1)))

    x = span(box.left, across, view[0], codes.shape[1])
    y = span(box.top, down, view[1], codes.shape[0])
    part = codes[y, x]
    left, top = box.left + x.start * across, box.top + y.start * down
    return part, Box(left, top, part.shape[1] * across, part.shape[0] * down)
