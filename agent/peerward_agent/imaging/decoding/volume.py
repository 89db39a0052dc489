"""Slices as a volume: in order, once each, the right way round, and above one another."""

from collections.abc import Sequence

import numpy as np

from peerward_agent.imaging.formats.frame import AIR, Frame, Hounsfield

_SAME_DEPTH_MM = 0.01


class Volume:
    """From head to feet. Slices that do not all say where they are go by their numbers."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        frames = sorted(frames, key=lambda frame: frame.number)
        places = [frame.place for frame in frames if frame.place]
        depths = np.array([-place.corner @ places[0].normal for place in places])
        self._placed = len(places) == len(frames) and (len(frames) == 1 or np.ptp(depths) > 0)
        if not self._placed:
            depths = np.arange(len(frames), dtype=np.float64)
        order = np.argsort(depths, kind="stable")
        order = order[np.diff(depths[order], prepend=-np.inf) > _SAME_DEPTH_MM]
        self.frames = [frames[index] for index in order]
        self.depths = depths[order]

    def evenly(self, most: int, first: int = 0, last: int = -1) -> list[int]:
        """The slices nearest to equal steps in millimetres, so uneven gaps do not warp the body."""
        last %= len(self.frames)
        count = min(most, last - first + 1)
        ends = self.depths[first], self.depths[last]
        steps = np.linspace(*ends, count) if count > 1 else [np.mean(ends)]
        return [int(np.abs(self.depths - step).argmin()) for step in steps]

    def upright(self, index: int, pixels: Hounsfield) -> Hounsfield:
        """Turn an axial slice as radiologists read it, and undo the gantry's tilt."""
        place, middle = self.frames[index].place, self.frames[len(self.frames) // 2].place
        if not self._placed or place is None or middle is None:
            return pixels
        steps = place.down, place.across
        offset = [(place.corner - middle.corner) @ step / (step @ step) for step in steps]
        if np.abs(offset).max() >= 0.5:
            from scipy import ndimage

            pixels = ndimage.shift(pixels, np.rint(offset), order=0, cval=AIR)
        if place.normal[2] > 0.8:
            down, across = steps
            if abs(across[1]) > abs(across[0]):
                pixels, down, across = pixels.T, across, down
            pixels = pixels[:: 1 if down[1] > 0 else -1, :: 1 if across[0] > 0 else -1]
        return pixels
