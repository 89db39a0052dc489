"""A frame's stored values, whatever the transfer syntax."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
from pydicom import Dataset, encaps, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import get_j2k_parameters

from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.formats import grey
from peerward_agent.imaging.formats.dicom_header import frame_count
from peerward_agent.imaging.formats.dicom_values import text
from peerward_agent.imaging.formats.grey import Numbers

_JPEG, _JPEG_LS, _JPEG_2000, _JPEG_XL = "jpeg", "jpegls", "jpeg2k", "jpegxl"
_CODECS = {
    f"1.2.840.10008.1.2.4.{number}": codec
    for codec, numbers in {
        _JPEG: (50, 51, 53, 55, 57, 70),
        _JPEG_LS: (80, 81),
        _JPEG_2000: (90, 91, 92, 93, 201, 202, 203),
        _JPEG_XL: (110, 111, 112),
    }.items()
    for number in numbers
}
_LOSSY_JPEG = {f"1.2.840.10008.1.2.4.{number}" for number in (50, 51, 53, 55)}
_BY_PYDICOM = {*uid.UncompressedTransferSyntaxes, uid.RLELossless}


def stored_values(dataset: Dataset, index: int) -> Numbers:
    """Rows by columns, with the header's sign and no stray bits. Colour becomes its luminance."""
    if not any(name in dataset for name in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise Unreadable("the DICOM file has no pixels; it may have been cut short")
    syntax = dataset.file_meta.TransferSyntaxUID
    colours = text(dataset, "PhotometricInterpretation")
    if syntax in _BY_PYDICOM:
        values = _plain(dataset, index)
    elif syntax in _CODECS:
        values = _compressed(dataset, index, _CODECS[syntax])
    else:
        known = syntax.name if syntax.is_transfer_syntax else "a maker's own"
        raise Unreadable(f"its compression ({known}) is not supported; export it uncompressed")
    if values.shape[:2] != (dataset.Rows, dataset.Columns):
        raise Unreadable("the picture's size is not the one in its header")
    if colours == "PALETTE COLOR":
        return grey.luminance(apply_color_lut(values, dataset))
    if values.ndim == 2:
        return values
    return values[..., 0] if colours.startswith("YBR_FULL") else grey.luminance(values)


def _plain(dataset: Dataset, index: int) -> Numbers:
    """pydicom would drop the high bits even where HighBit says that they hold the picture."""
    syntax = dataset.file_meta.TransferSyntaxUID
    options: dict[str, Any] = {
        "view_only": syntax != uid.RLELossless,
        "correct_unused_bits": False,
        "number_of_frames": frame_count(dataset),
    }
    values = _grey_run_lengths(dataset, index) if syntax == uid.RLELossless else None
    if values is None:
        values, _ = get_decoder(syntax).as_array(dataset, index=index, raw=True, **options)
    values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.kind == "f":
        return values
    bits = dataset.BitsStored
    spare = (dataset.get("HighBit") or 0) + 1 - bits
    if 0 < spare <= 8 * values.itemsize - bits:
        values = values >> spare
    return _low_bits(values, bits, signed=dataset.PixelRepresentation == 1)


def _grey_run_lengths(dataset: Dataset, index: int) -> Numbers | None:
    """Eight times as fast as pydicom, which is left the colour and the oddly padded files."""
    import imagecodecs

    data = encaps.get_frame(dataset.PixelData, index, number_of_frames=frame_count(dataset))
    kind = np.dtype(f"<u{max(1, dataset.BitsAllocated // 8)}")
    room = bytearray(dataset.Rows * dataset.Columns * kind.itemsize)
    if dataset.SamplesPerPixel == 1:
        with suppress(RuntimeError, ValueError):
            values = np.frombuffer(imagecodecs.dicomrle_decode(data, kind, out=room), kind)
            return values.reshape(dataset.Rows, dataset.Columns)
    return None


def _compressed(dataset: Dataset, index: int, codec: str) -> Numbers:
    import imagecodecs

    data = encaps.get_frame(dataset.PixelData, index, number_of_frames=frame_count(dataset))
    samples = dataset.SamplesPerPixel
    # The decoders refuse a buffer that is too small, so a codestream cannot be larger than its
    # header, which was held to the limits.
    room: Any = np.empty(dataset.Rows * dataset.Columns * max(samples, 3) * 4, np.uint8).data
    bits, signed = dataset.BitsStored, dataset.get("PixelRepresentation") == 1
    values: Numbers
    if codec == _JPEG:
        # libjpeg fills the missing part of a picture with grey, and reports nothing.
        if b"\xff\xd9" not in data[-4096:]:
            raise Unreadable("the picture has been cut short")
        space = _colour_space(dataset, data) if samples == 3 else None
        values = imagecodecs.jpeg_decode(data, colorspace=space, outcolorspace=space, out=room)
        if dataset.file_meta.TransferSyntaxUID in _LOSSY_JPEG and not signed:
            return values
    else:
        values = getattr(imagecodecs, f"{codec}_decode")(data, out=room)
    if codec == _JPEG_LS:
        bits = min(bits, data[data.index(b"\xff\xf7") + 4])
        if values.shape == (3, dataset.Rows, dataset.Columns):
            values = np.moveaxis(values, 0, -1)
    if codec == _JPEG_2000:
        if signed == (values.dtype.kind == "i"):
            return values
        bits = min(bits, int(get_j2k_parameters(data).get("precision", bits)))
    return _low_bits(values, bits, signed=signed)


def _colour_space(dataset: Dataset, jpeg: bytes) -> str | None:
    """Which channels to take unconverted. The JPEG itself overrules a header that says RGB."""
    if text(dataset, "PhotometricInterpretation") != "RGB":
        return "YCbCr"
    if jpeg[6:10] == b"JFIF" or b"Adobe" in jpeg[:64]:
        return None
    # GDCM writes no marker, but nobody stores red more finely than green and blue.
    frame = re.search(rb"\xff[\xc0-\xc2]\x00\x11.{5}\x03.(.)..(.)", jpeg[:4096], re.DOTALL)
    return None if frame and frame[1] != frame[2] else "RGB"


def _low_bits(values: Numbers, bits: int, *, signed: bool) -> Numbers:
    """The low `bits` of each value, signed as the header says and not as the codestream does."""
    values = values.view(f"{'i' if signed else 'u'}{values.itemsize}")
    spare = 8 * values.itemsize - bits
    lowest = -(1 << bits - 1) if signed else 0
    if spare <= 0 or (values.max() < lowest + (1 << bits) and values.min() >= lowest):
        return values
    kept: Numbers = (values << spare) >> spare
    return kept
