"""A picture's values as codes that any window can be applied to with one look-up."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging.formats import grey
from peerward_agent.imaging.formats.frame import Levels
from peerward_agent.imaging.formats.grey import Numbers
from peerward_agent.jobs.view_requests import Plane, Window

_CODES = 1 << 16
_SMALLEST_SIDE = 512


def as_plane(levels: Levels, is_ct: bool = False) -> Plane:
    """Whole numbers of up to sixteen bits are kept exactly. Others get 65,536 even steps."""
    values = levels.values.astype(np.result_type(levels.values, np.float32))
    known = np.isfinite(values)
    padded = not known.all()
    finite = values[known] if padded else values
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    whole = high - low < _CODES and bool((finite == np.rint(finite)).all())
    step = 1.0 if whole else (high - low) / (_CODES - 1) or 1.0
    count = round((high - low) / step) + 1
    window: Window | None = _spanning(low, high, step)
    curve = None
    if levels.curve:
        window, curve = _as_asked(levels.curve, low + step * np.arange(count), step)
    elif is_ct:
        window = None
    elif levels.values.dtype == np.uint8:
        window = _spanning(0, 255, 1)
    if padded:
        # Padding is black in the file's own window, which may reach beyond the pixels' values.
        centre, width = window or (low, 0)
        beyond = centre + width / 2 - high if levels.inverse else low - (centre - width / 2)
        spare = int(np.clip(np.ceil(beyond / step), 0, _CODES - count))
        low, count = low - (0 if levels.inverse else spare * step), count + spare
        values[~known] = low + step * (count - 1) * levels.inverse
    values -= low
    values /= step
    codes = [np.ascontiguousarray(np.rint(values, out=values).clip(0, count - 1), np.uint16)]
    while max(codes[-1].shape) > _SMALLEST_SIDE and min(codes[-1].shape) > 1:
        codes.append(_halved(codes[-1]))
    return Plane(codes, low, step, count, window, curve, levels.inverse)


def _spanning(black: float, white: float, step: float) -> Window:
    """As in DICOM, a window's width counts the levels at both of its ends."""
    return Window((black + white + step) / 2, white - black + step)


def _as_asked(
    curve: Callable[[Numbers], Numbers], values: Numbers, step: float
) -> tuple[Window, NDArray[np.float32] | None]:
    """A straight ramp is given as the window that it is. Any other spans the pixels' values."""
    shares = curve(values)
    (inside,) = np.nonzero((shares > 0) & (shares < 1))
    if len(inside) > 1 and (rise := shares[inside[-1]] - shares[inside[0]]) > 0:
        span = float((values[inside[-1]] - values[inside[0]]) / rise)
        black = float(values[inside[0]] - shares[inside[0]] * span)
        if np.abs(grey.ramp(values, black, black + span) - shares).max() < 1e-4:
            return _spanning(black, black + span, step), None
    return _spanning(float(values[0]), float(values[-1]), step), shares.astype(np.float32)


def _halved(codes: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Means of four: taking every other pixel would turn a grid's lines into moiré."""
    height, width = (side // 2 * 2 for side in codes.shape)
    rows = codes[0:height:2, :width].astype(np.uint32) + codes[1:height:2, :width]
    return np.asarray((rows[:, ::2] + rows[:, 1::2] + 2) >> 2, np.uint16)
