"""From stored values to what is seen: padding, modality table, VOI, and one inversion at most."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.formats import grey
from peerward_agent.imaging.formats.dicom_pixels import stored_values
from peerward_agent.imaging.formats.dicom_values import first_item, frame_group, numbers, text
from peerward_agent.imaging.formats.frame import AIR, Grey, Hounsfield, Levels
from peerward_agent.imaging.formats.grey import Numbers

Curve = Callable[[Numbers], Numbers]


def shown(dataset: Dataset, index: int) -> Grey:
    stored = stored_values(dataset, index)
    if not text(dataset, "PhotometricInterpretation").startswith("MONO"):
        return grey.as_stored(stored)
    modality = _modality(dataset, index)
    voi = _voi(dataset, index) or _whole_range(dataset, stored, modality)
    inverse = _is_inverse(dataset)

    def show(levels: Numbers) -> Grey:
        shares = voi(modality(levels))
        picture = grey.to_grey(1 - shares if inverse else shares)
        picture[_is_padding(dataset, levels)] = 0
        return picture

    return grey.map_levels(stored, show)


def hounsfield(dataset: Dataset, index: int) -> Hounsfield:
    stored = stored_values(dataset, index).astype(np.float32)
    units = _modality(dataset, index)(stored).astype(np.float32, copy=False)
    units[_is_padding(dataset, stored)] = AIR
    return units


def full_depth(dataset: Dataset, index: int) -> Levels:
    stored = stored_values(dataset, index)
    if not text(dataset, "PhotometricInterpretation").startswith("MONO"):
        return Levels(stored)
    modality = _modality(dataset, index)
    values = modality(stored.astype(np.float32))
    values[_is_padding(dataset, stored)] = np.nan
    voi = _voi(dataset, index) or _whole_range(dataset, stored, modality)
    return Levels(values, voi, _is_inverse(dataset))


def _is_inverse(dataset: Dataset) -> bool:
    """Where the two disagree the shape wins, as in dcmtk and highdicom."""
    shape = text(dataset, "PresentationLUTShape").upper()
    return shape == "INVERSE" or (
        shape != "IDENTITY" and text(dataset, "PhotometricInterpretation") == "MONOCHROME1"
    )


def _is_padding(dataset: Dataset, levels: Numbers) -> NDArray[np.bool]:
    ends = [
        _sixteen_bits(dataset, value, signed=dataset.get("PixelRepresentation") == 1)
        for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")
        if (value := dataset.get(keyword)) not in (None, b"")
    ]
    if not ends:
        return np.zeros(levels.shape, bool)
    return (levels >= min(ends)) & (levels <= max(ends))


def _modality(dataset: Dataset, index: int) -> Curve:
    group = frame_group(dataset, index, "PixelValueTransformationSequence")
    if (item := first_item(group, "ModalityLUTSequence")) and item.get("LUTData") is not None:
        return _table(dataset, item, signed=dataset.get("PixelRepresentation") == 1)[0]
    slope = (numbers(group, "RescaleSlope") or [1])[0] or 1
    intercept = (numbers(group, "RescaleIntercept") or [0])[0]
    if math.isnan(slope + intercept):
        raise Unreadable("its rescale slope or intercept is not a number")
    return lambda stored: stored * slope + intercept


def _voi(dataset: Dataset, index: int) -> Curve | None:
    """The scanner's own table if there is one, else the first window that has a width."""
    group = frame_group(dataset, index, "FrameVOILUTSequence")
    if (item := first_item(group, "VOILUTSequence")) and item.get("LUTData") is not None:
        lowest = _modality(dataset, index)(np.array([0.0, 1.0])).min()
        signed = dataset.get("PixelRepresentation") == 1 or lowest < 0
        look_up, white = _table(dataset, item, signed=signed)
        return lambda values: look_up(values) / white
    pairs = zip(numbers(group, "WindowCenter"), numbers(group, "WindowWidth"), strict=False)
    usable = [(centre, width) for centre, width in pairs if width > 0 and not math.isnan(centre)]
    if not usable:
        return None
    centre, width = usable[0]
    function = text(group, "VOILUTFunction").upper()
    if function == "SIGMOID":
        return lambda values: 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
    if function == "LINEAR_EXACT" or width <= 1:
        return lambda values: grey.ramp(values, centre - width / 2, centre + width / 2)
    return lambda values: grey.window(values, centre, width)


def _whole_range(dataset: Dataset, stored: Numbers, modality: Curve) -> Curve:
    if dataset.get("BitsStored") == 8 and stored.dtype.kind == "u":
        levels = np.arange(256)
    elif "PixelPaddingValue" in dataset or "ModalityLUTSequence" in dataset:
        levels = np.unique(stored)
        levels = levels[~_is_padding(dataset, levels)]
    else:
        levels = np.array(grey.extremes(stored))
    black, white = grey.extremes(modality(levels.astype(np.float64)))
    return lambda values: grey.ramp(values, black, white)


def _table(dataset: Dataset, item: Dataset, *, signed: bool) -> tuple[Curve, int]:
    """A look-up table, and the entry that stands for white."""
    descriptor, data = item.LUTDescriptor, item.LUTData
    word = np.dtype("<u2" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">u2")
    if isinstance(descriptor, bytes):
        descriptor = np.frombuffer(descriptor, word).tolist()
    count, first, bits = descriptor
    count, first = count % 65536 or 65536, _sixteen_bits(dataset, first, signed=signed or first < 0)
    if not isinstance(data, bytes):
        data = (np.array(data, np.int64, ndmin=1) % 65536).astype(word).tobytes()
    entries = np.frombuffer(data, word)
    if bits <= 8 and len(entries) == (count + 1) // 2 < count:
        entries = entries.astype("<u2").view(np.uint8)
    table = entries[:count].astype(np.float64)
    # Scanners often declare sixteen bits and fill twelve, or the reverse.
    used = max(1, int(table.max()).bit_length())
    white = 2 ** (bits if bits - 2 < used <= bits else used) - 1
    return lambda values: table[np.clip(values - first, 0, len(table) - 1).astype(np.intp)], white


def _sixteen_bits(dataset: Dataset, value: int | bytes, *, signed: bool) -> int:
    """For elements that are "US or SS", where writers often choose the wrong one."""
    if isinstance(value, bytes):
        little = dataset.file_meta.TransferSyntaxUID.is_little_endian
        value = int.from_bytes(value[:2], "little" if little else "big")
    return (value + 32768) % 65536 - 32768 if signed else value % 65536
