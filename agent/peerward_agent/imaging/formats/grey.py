"""From any numbers to 8-bit grey."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging.formats.frame import Grey

Numbers = NDArray[Any]
_PIXELS_IN_CACHE = 1 << 15


def ramp(values: Numbers, black: float, white: float) -> Numbers:
    """Zero at `black` and below, one at `white` and above."""
    if white <= black:
        return (values > black).astype(np.float32)
    shares: Numbers = np.clip((values - black) / (white - black), 0, 1)
    return shares


def window(values: Numbers, centre: float, width: float) -> Numbers:
    """DICOM's linear window (PS3.3 C.11.2.1.2)."""
    return ramp(values, centre - width / 2, centre + width / 2 - 1)


def to_grey(shares: Numbers) -> Grey:
    grey: Grey = (np.nan_to_num(shares) * 255 + 0.5).astype(np.uint8)
    return grey


def map_levels(stored: Numbers, show: Callable[[Numbers], Grey]) -> Grey:
    """Apply `show` to each pixel, by way of each level: a radiograph has far fewer of those."""
    if stored.dtype.kind not in "iu" or stored.itemsize > 2:
        return show(stored.astype(np.float64))
    levels = np.arange(int(stored.min()), int(stored.max()) + 1)
    table = np.zeros(1 << 8 * stored.itemsize, np.uint8)
    table[levels] = show(levels.astype(np.float64))
    codes = np.ascontiguousarray(stored).view(stored.dtype.str.replace("i", "u")).ravel()
    grey = np.empty(codes.size, np.uint8)
    # NumPy widens indices to 64 bits first. In pieces, they never leave the processor's cache.
    for start in range(0, codes.size, _PIXELS_IN_CACHE):
        piece = slice(start, start + _PIXELS_IN_CACHE)
        table.take(codes[piece], out=grey[piece], mode="clip")
    return grey.reshape(stored.shape)


def extremes(values: Numbers) -> tuple[float, float]:
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    return (float(values.min()), float(values.max())) if values.size else (0, 0)


def stretch(values: Numbers) -> Grey:
    """From the darkest pixel to the brightest."""
    black, white = extremes(values)
    if values.dtype == np.uint8 and (black, white) == (0, 255):
        return values
    return map_levels(values, lambda levels: to_grey(ramp(levels, black, white)))


def as_stored(values: Numbers) -> Grey:
    """For a picture with no window. Eight bits are ready to show; more are seldom all in use."""
    return values if values.dtype == np.uint8 else stretch(values)


def luminance(colour: Numbers) -> Numbers:
    """Grey that was saved as colour comes back exactly."""
    wide: Any = np.uint32 if colour.itemsize <= 2 else np.float64
    red, green, blue = (colour[..., channel].astype(wide) for channel in range(3))
    grey: Numbers = ((299 * red + 587 * green + 114 * blue + 500) // 1000).astype(colour.dtype)
    return grey
