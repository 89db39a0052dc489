"""The one path from an original to what a model sees, for training, prediction and previews."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image

from peerward_agent.imaging import limits
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.decoding.volume import Volume
from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.formats import grey
from peerward_agent.imaging.formats.frame import Frame, Grey, Hounsfield
from peerward_agent.imaging.formats.original import explained

_SLICES_TO_FIND_LUNGS = 48
_BLANK_LEVELS = 4
T = TypeVar("T")


class Crop(NamedTuple):
    whole: Hounsfield
    kept: tuple[slice, slice]


class Picture(NamedTuple):
    """At full size."""

    pixels: Grey
    is_ct: bool
    lungs_missed: bool = False
    number: int = 1
    """Among all the original's slices, damaged ones too, from the head down."""
    crop: Crop | None = None


class _BadSlice(Exception):
    def __init__(self, frame: Frame, error: Unreadable) -> None:
        self.frame, self.error = frame, error


def with_pictures(
    frames: Sequence[Frame], rendering: Rendering, use: Callable[[Picture], T]
) -> tuple[list[T], int]:
    """Call `use` on each picture, and count the damaged slices that were done without."""
    usable = list(frames)
    numbers = {id(frame): number for number, frame in enumerate(Volume(frames).frames, start=1)}
    while True:
        volume = Volume(usable)
        try:
            return [
                use(one._replace(number=numbers.get(id(volume.frames[one.number - 1]), one.number)))
                for one in _pictures(volume, rendering)
            ], len(frames) - len(usable)
        except _BadSlice as bad:
            usable = [frame for frame in usable if frame is not bad.frame]
            if len(frames) - len(usable) > limits.DAMAGED_SLICES * len(frames):
                raise bad.error from bad.error.__cause__


def scaled(picture: Picture, size: int) -> tuple[Grey, bool]:
    """The square that the model sees, and whether it is blank.

    Other than CT, whose grey is a measurement, pictures are stretched to the full range, so that
    no site can be told by the window that its scanner happens to store.
    """
    image = Image.fromarray(np.ascontiguousarray(picture.pixels))
    small = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3))
    # A side marker burnt into an empty image covers less than this.
    shares = np.bincount(small.ravel(), minlength=256).cumsum() / small.size
    dark, bright = np.searchsorted(shares, [0.005, 0.995])
    black, white = grey.extremes(picture.pixels)
    if not picture.is_ct and (black, white) != (0, 255):
        small = grey.to_grey(grey.ramp(np.arange(256.0), black, white))[small]
    return small, bool(bright - dark < _BLANK_LEVELS)


def _pictures(volume: Volume, rendering: Rendering) -> Iterator[Picture]:
    whole = rendering.ct_unit == "volume"
    everything = list(range(len(volume.frames)))
    if not all(frame.hounsfield for frame in volume.frames):
        for index in volume.evenly(rendering.ct_slices) if whole else everything:
            frame = volume.frames[index]
            yield Picture(_decoded(frame, frame.grey), is_ct=False, number=index + 1)
    elif whole:
        yield from _ct(volume, rendering)
    else:
        # Each as if it had been given alone, as it may be for a prediction.
        for number, frame in enumerate(volume.frames, start=1):
            yield from (one._replace(number=number) for one in _ct(Volume([frame]), rendering))


def _ct(volume: Volume, rendering: Rendering) -> Iterator[Picture]:
    held: dict[int, Hounsfield] = {}

    def units(index: int) -> Hounsfield:
        with suppress(KeyError):
            return held[index]
        frame = volume.frames[index]
        assert frame.hounsfield
        values = volume.upright(index, _decoded(frame, frame.hounsfield))
        return held.setdefault(index, values) if values.size <= 512**2 else values

    lungs, first, last = None, 0, -1
    if rendering.lung_crop:
        from peerward_agent.imaging.decoding.lungs import find_lungs

        probes = volume.evenly(_SLICES_TO_FIND_LUNGS)
        if lungs := find_lungs(map(units, probes)):
            first, last = probes[lungs.first], probes[lungs.last]
    for index in volume.evenly(rendering.ct_slices, first, last):
        values, crop = units(index), None
        held.pop(index, None)
        if lungs:
            left, top, right, bottom = np.rint(np.multiply(lungs.box, values.shape[::-1] * 2))
            crop = Crop(values, (slice(int(top), int(bottom)), slice(int(left), int(right))))
            values = values[crop.kept]
        missed = rendering.lung_crop and not lungs
        yield Picture(in_window(values, rendering), True, missed, index + 1, crop)


def in_window(units: Hounsfield, rendering: Rendering) -> Grey:
    return grey.to_grey(grey.window(units, *rendering.ct_window))


def _decoded(frame: Frame, decode: Callable[[], T]) -> T:
    try:
        with explained():
            return decode()
    except Unreadable as error:
        if not error.lasting:
            raise
        raise _BadSlice(frame, error) from error
