"""One view of a picture, as a value. The screen and a saved PNG are both painted from it."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from peerward_agent.jobs.view_requests import Plane, Series
from peerward_agent.learning.maps.colours import OPACITY
from peerward_gui.viewer import wording
from peerward_gui.viewer.session import Layer, Opinion, Session
from peerward_gui.viewer.viewport import Size, Viewport

Tool = Literal["window", "pan", "zoom"]
Corners = tuple[list[str], list[str], list[str], list[str]]
"""Top left, top right, bottom left and bottom right."""


@dataclass
class Display:
    """The reader's choices that outlast a case."""

    tool: Tool = "window"
    map_shown: bool = True
    opacity: float = OPACITY
    colours: int = 0
    annotations: bool = True


class Scene(NamedTuple):
    series: Series
    slice: int
    plane: Plane
    viewport: Viewport
    opinion: Opinion | None
    display: Display

    @property
    def size(self) -> Size:
        rows, columns = self.plane.codes[0].shape
        return columns, rows * self.series.aspect

    @property
    def layers(self) -> dict[int, Layer]:
        return (self.opinion and self.display.map_shown and self.opinion.layers) or {}

    def corners(self, identifying: bool) -> Corners:
        window, place = self.viewport.window, []
        if self.series.slices > 1:
            unmapped = self.layers and self.slice not in self.layers
            place = ["No map on this slice"] if unmapped else []
            place.append(f"Slice {self.slice + 1:,} / {self.series.slices:,}")
        return (
            wording.patient_lines(self.series) if identifying else [],
            wording.exam_lines(self.series, identifying),
            [wording.window_line(window, self.plane.step, self.viewport.inverted)]
            if window
            else [],
            place,
        )

    def value_at(self, across: float, down: float) -> str:
        """Of the pixel at these shares of the picture."""
        if not (0 <= across < 1 and 0 <= down < 1):
            return ""
        codes, step = self.plane.codes[0], self.plane.step
        code = int(codes[int(down * codes.shape[0]), int(across * codes.shape[1])])
        value = wording.number(self.plane.first + step * code, step)
        return f"{value} HU" if self.series.is_ct else f"Value {value}"


def scene_of(session: Session, opinion: Opinion | None, display: Display) -> Scene | None:
    picture = session.picture
    if not (picture and picture.series and picture.plane):
        return None
    viewport = replace(session.viewport)
    return Scene(picture.series, picture.slice, picture.plane, viewport, opinion, replace(display))
