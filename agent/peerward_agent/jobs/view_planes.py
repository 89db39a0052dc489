"""An original at its full size and bit depth, laid out as the model's pictures are."""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import TypeVar

import numpy as np

from peerward_agent.imaging.decoding.decoders import Decoders
from peerward_agent.imaging.decoding.prepare import Picture, with_pictures
from peerward_agent.imaging.decoding.volume import Volume
from peerward_agent.imaging.disk import FileRef, Unreadable, holding, in_pacs, open_file, read_file
from peerward_agent.imaging.formats.frame import Frame, Levels
from peerward_agent.imaging.formats.original import Original, explained
from peerward_agent.jobs.view_depth import as_plane
from peerward_agent.jobs.view_requests import (
    Files,
    Placement,
    PlaceSlices,
    Plane,
    ReadPlanes,
    Series,
    StartDecoder,
)
from peerward_agent.progress import Progress, silent
from peerward_protocol.errors import InputError

T = TypeVar("T")
Request = TypeVar("Request", ReadPlanes, PlaceSlices)
Planes = tuple[Series, dict[int, Plane | str]]
_retrieved: dict[FileRef, bytes] = {}


@cache
def _decoder() -> Decoders:
    """Just one, which then still holds the series that is being scrolled through."""
    return Decoders(1)


def start_decoder(job: StartDecoder, progress: Progress) -> None:
    from peerward_agent.jobs.view_inputs import listers

    for decoders in _decoder(), listers():
        decoders.warm_up("peerward_agent.imaging.formats.dicom", len(decoders))


def read_planes(job: ReadPlanes, progress: Progress) -> Planes:
    return _in_decoder(_read, job)


def place_slices(job: PlaceSlices, progress: Progress) -> list[Placement]:
    return _in_decoder(_place, job)


def _in_decoder(work: Callable[[Request], T], job: Request) -> T:
    """What is in a PACS is retrieved once, and is only ever in the decoder's memory."""
    decoder, first = _decoder(), job.files[0]
    if in_pacs(first) and not _readable(decoder.call(_has_retrieved, [job.files])[0]):
        from peerward_agent.imaging.pacs.again import read_again

        [(_, kept)] = read_again(first.path, [job.files], [job.files], _keep, decoder, silent)
        _readable(kept)
    return _readable(decoder.call(partial(_with_retrieved, work), [job])[0])


def _has_retrieved(files: Files) -> bool:
    return _retrieved.keys() >= set(files)


def _keep(files: Files) -> None:
    _retrieved.clear()
    _retrieved.update({file: read_file(file) for file in files})


def _with_retrieved(work: Callable[[Request], T], job: Request) -> T:
    with holding(_retrieved), explained():
        return work(job)


def _readable(found: T | Unreadable) -> T:
    if isinstance(found, Unreadable):
        raise InputError(found.reason)
    return found


def _read(job: ReadPlanes) -> Planes:
    series, volume, _ = _open(job.files, job.visit)
    planes: dict[int, Plane | str] = {}
    for wanted in job.wanted or [series.slices // 2]:
        index = min(wanted, series.slices - 1)
        frame = volume.frames[index]
        try:
            with explained():
                levels = frame.levels() if frame.levels else Levels(frame.grey())
                if series.is_ct:
                    among, at = (volume, index) if job.stacked else (Volume([frame]), 0)
                    levels = levels._replace(values=among.upright(at, levels.values))
                planes[index] = as_plane(levels, series.is_ct)
        except Unreadable as error:
            planes[index] = error.reason
    return series, planes


def _place(job: PlaceSlices) -> list[Placement]:
    def placement(picture: Picture) -> Placement:
        if not picture.crop:
            return Placement(picture.number - 1)
        (height, width), (rows, columns) = picture.crop.whole.shape, picture.crop.kept
        (top, bottom, _), (left, right, _) = rows.indices(height), columns.indices(width)
        box = left / width, top / height, right / width, bottom / height
        return Placement(picture.number - 1, box)

    return with_pictures(_open(job.files, job.visit)[2], job.rendering, placement)[0]


@lru_cache(maxsize=1)
def _open(files: Files, visit: int) -> tuple[Series, Volume, list[Frame]]:
    original = Original(files)
    header, frames = original.open()
    volume, name, aspect = Volume(frames), "", 1.0
    is_ct = all(frame.hounsfield for frame in volume.frames)
    if header.kind == "dicom":
        from peerward_agent.imaging.formats import dicom
        from peerward_agent.imaging.formats.dicom_values import numbers, text

        with open_file(files[0]) as stream:
            dataset = dicom.parse(stream, pixels=False)
        name = ", ".join(filter(None, text(dataset, "PatientName").split("=")[0].split("^")[:2]))
        for keyword in "PixelAspectRatio", "ImagerPixelSpacing", "PixelSpacing":
            if len(sides := numbers(dataset, keyword)) == 2 and all(side > 0 for side in sides):
                aspect = sides[0] / sides[1]
    if place := volume.frames[0].place:
        aspect = float(np.linalg.norm(place.down) / np.linalg.norm(place.across))
        if is_ct and volume.upright(0, np.zeros((1, 2), np.float32)).shape != (1, 2):
            aspect = 1 / aspect
    aspect = aspect if 0.1 <= aspect <= 10 else 1
    return Series(original.content, len(volume.frames), is_ct, aspect, header, name), volume, frames
