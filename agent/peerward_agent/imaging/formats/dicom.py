"""DICOM files, with or without a preamble."""

import zlib
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import IO

from pydicom import Dataset, dcmread, uid

from peerward_agent.imaging.disk import Unreadable, check_bytes
from peerward_agent.imaging.formats import dicom_display
from peerward_agent.imaging.formats.dicom_header import frame_count, has_hounsfield, place
from peerward_agent.imaging.formats.dicom_values import number, text
from peerward_agent.imaging.formats.frame import Frame, check_size

_META_LENGTH, _META = slice(140, 144), 144


def parse(stream: IO[bytes], *, pixels: bool) -> Dataset:
    head = stream.read(1024)
    if uid.DeflatedExplicitVRLittleEndian.encode() in head and head[128:132] == b"DICM":
        stream.seek(_META + int.from_bytes(head[_META_LENGTH], "little"))
        _check_inflated_size(stream)
    stream.seek(4 if head.startswith(b"DICM") and head[128:132] != b"DICM" else 0)
    if stream.tell():
        stream = BytesIO(stream.read())
    dataset = dcmread(stream, force=True, stop_before_pixels=not pixels)
    if not dataset.file_meta.get("TransferSyntaxUID"):
        little = dataset.original_encoding[1]
        syntax = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = syntax
    if "Rows" in dataset:
        # Old and hand-made files leave out, or leave empty, what has only one sensible value.
        dataset.SamplesPerPixel = dataset.get("SamplesPerPixel") or 1
        dataset.BitsStored = dataset.get("BitsStored") or dataset.get("BitsAllocated")
        dataset.PixelRepresentation = dataset.get("PixelRepresentation") or 0
        dataset.PlanarConfiguration = dataset.get("PlanarConfiguration") or 0
        colours = text(dataset, "PhotometricInterpretation").upper()
        dataset.PhotometricInterpretation = colours or "MONOCHROME2"
    return dataset


def frames(dataset: Dataset, whole: Callable[[], Dataset]) -> list[Frame]:
    """`whole` gives the file with its pixels, so that a long series need not be held in memory."""
    if not dataset.get("Rows") or not dataset.get("Columns"):
        raise Unreadable("the DICOM file has no picture; it may have been cut short")
    count, is_ct = frame_count(dataset), has_hounsfield(dataset)
    check_size(dataset.Rows, dataset.Columns, count)
    return [
        Frame(
            partial(lambda at: dicom_display.shown(whole(), at), index),
            partial(lambda at: dicom_display.hounsfield(whole(), at), index) if is_ct else None,
            place(dataset, index),
            number(dataset, "InstanceNumber", 0),
            partial(lambda at: dicom_display.full_depth(whole(), at), index),
        )
        for index in range(count)
    ]


def _check_inflated_size(stream: IO[bytes]) -> None:
    """pydicom inflates a whole file at once, to any size."""
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    while not inflater.eof and (piece := stream.read(16_384)):
        size += len(inflater.decompress(piece))
        check_bytes(size)
