"""Find the part of a CT that holds the lungs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from peerward_agent.imaging.formats.frame import Hounsfield

_GRID = 128
_TISSUE_HU = -400
_LEAST_LUNG = 0.02
"""Of the field of view. The windpipe, sinuses and a little bowel gas stay under it."""
_MARGIN = 0.04
_LEAST_REACH = 0.25
"""Else a slice through the apices alone would be magnified several times."""

Mask = NDArray[np.bool]


class Lungs(NamedTuple):
    box: tuple[float, float, float, float]
    """Left, top, right and bottom, as shares of the slice."""
    first: int
    last: int


def find_lungs(slices: Iterable[Hounsfield]) -> Lungs | None:
    """Only air can be found by its density, and a diseased lung may hold none.

    So the box is mirrored about the middle of the body: it then holds a lung that is white
    all through, or an effusion behind one, as well as the lung that has air.
    """
    bodies, airs = zip(*map(_body_and_air, slices), strict=True)
    areas = np.array([air.mean() for air in airs])
    widest = int(areas.argmax())
    if areas[widest] < _LEAST_LUNG:
        return None
    runs, _ = ndimage.label(areas > 0.05 * areas[widest])
    (inside,) = np.nonzero(runs == runs[widest])
    air = np.logical_or.reduce([airs[index] for index in inside])
    left, right = _mirrored_span(air, bodies[widest], axis=0)
    top, bottom = _mirrored_span(air, bodies[widest], axis=1)
    spare = 1 + len(inside) // 10
    first, last = max(0, inside[0] - spare), min(len(areas) - 1, inside[-1] + spare)
    return Lungs((left, top, right, bottom), int(first), int(last))


def _body_and_air(units: Hounsfield) -> tuple[Mask, Mask]:
    rows, columns = (np.linspace(0, side - 1, _GRID).astype(int) for side in units.shape)
    tissue = ndimage.uniform_filter(np.maximum(units[np.ix_(rows, columns)], -1000), 2) > _TISSUE_HU
    # Opening removes the couch, whose shell is thin and holds air.
    parts, count = ndimage.label(ndimage.binary_opening(tissue))
    if not count:
        return parts > 0, parts > 0
    body = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
    # Between the chest walls, rather than enclosed: a small field of view cuts a lung open.
    body = np.maximum.accumulate(body) & np.maximum.accumulate(body[::-1])[::-1]
    return body, ndimage.binary_opening(body & ~tissue, iterations=2)


def _mirrored_span(air: Mask, body: Mask, axis: int) -> tuple[float, float]:
    positions = (np.arange(_GRID) + 0.5) / _GRID
    middle = float(np.average(positions, weights=body.sum(axis)))
    reach = float(np.abs(positions[air.any(axis)] - middle).max()) + _MARGIN
    reach = max(reach, _LEAST_REACH)
    return max(0, middle - reach), min(1, middle + reach)
