"""One picture of a file, decoded only when asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging import limits
from peerward_agent.imaging.disk import Unreadable

Grey = NDArray[np.uint8]
Hounsfield = NDArray[np.float32]
AIR = -1024.0


@dataclass(frozen=True)
class Place:
    """In millimetres, towards the patient's left, back and head."""

    corner: NDArray[np.float64]
    across: NDArray[np.float64]
    """From one column of pixels to the next."""
    down: NDArray[np.float64]
    """From one row to the next."""

    @property
    def normal(self) -> NDArray[np.float64]:
        """Its sign does not depend on how the slice is flipped, so neither does the order."""
        (a, b, c), (d, e, f) = self.across, self.down
        normal = np.array([b * f - c * e, c * d - a * f, a * e - b * d])
        normal *= np.sign(normal[np.abs(normal).argmax()]) / np.linalg.norm(normal)
        return normal


class Levels(NamedTuple):
    """A picture at its full bit depth, for a reader who chooses the window."""

    values: NDArray[Any]
    """In the modality's units. NaN where the picture is padded."""
    curve: Callable[[NDArray[Any]], NDArray[Any]] | None = None
    """From values to shares of white, if the file asks for that."""
    inverse: bool = False


@dataclass(frozen=True)
class Frame:
    grey: Callable[[], Grey]
    """As the file asks to be shown."""
    hounsfield: Callable[[], Hounsfield] | None = None
    place: Place | None = None
    number: float = 0
    """The order in which the scanner made it."""
    levels: Callable[[], Levels] | None = None


def check_size(rows: int, columns: int, frames: int = 1) -> None:
    if min(rows, columns, frames) < 1:
        raise Unreadable("the image is empty")
    if rows * columns > limits.PICTURE_PIXELS:
        raise too_large()
    if frames > limits.SLICES or rows * columns * frames > limits.VOLUME_PIXELS:
        raise Unreadable(
            f"the volume is too large: the limit is {limits.SLICES:,} slices "
            f"and {limits.VOLUME_PIXELS // 10**6} megapixels"
        )


def too_large() -> Unreadable:
    return Unreadable(
        f"the image is too large: the limit is {limits.PICTURE_PIXELS // 10**6} megapixels"
    )
