"""One 8-bit picture, stored in the many ways that scanners and toolkits store it."""

from dataclasses import dataclass
from io import BytesIO

import imagecodecs
import numpy as np
from pydicom import Dataset, dcmwrite, encaps, uid
from pydicom.dataset import FileMetaDataset

PLAIN = {
    "explicit": uid.ExplicitVRLittleEndian,
    "implicit": uid.ImplicitVRLittleEndian,
    "big-endian": uid.ExplicitVRBigEndian,
    "deflated": uid.DeflatedExplicitVRLittleEndian,
}
COMPRESSED = {
    "rle": uid.RLELossless,
    "jpeg-lossless": uid.JPEGLosslessSV1,
    "jpeg-ls": uid.JPEGLSLossless,
    "jpeg-2000": uid.JPEG2000Lossless,
    "htj2k": uid.HTJ2KLossless,
}
INVERSIONS = ("none", "empty shape", "MONOCHROME1", "INVERSE", "both", "MONOCHROME1, empty shape")
MODALITIES = ("none", "rescale", "negative slope", "table")
VOIS = ("none", "window", "several", "width 0", "width 0 first", "exact", "table")


@dataclass(frozen=True)
class Encoding:
    bits: int = 12
    signed: bool = False
    syntax: str = "explicit"
    inversion: str = "none"
    modality: str = "none"
    voi: str = "none"
    padding: bool = False
    other_sign_in_codestream: bool = False
    stray_high_bits: bool = False
    preamble: bool = True


def dataset(**values):
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    image.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    image.SOPInstanceUID = uid.generate_uid()
    image.Modality = "DX"
    image.update(values)
    return image


def with_pixels(pixels, colours="MONOCHROME2", **values):
    image = dataset(**values)
    image.set_pixel_data(pixels, colours, 8 * pixels.itemsize, generate_instance_uid=False)
    return image


def as_bytes(image, preamble=True):
    stream = BytesIO()
    dcmwrite(stream, image, enforce_file_format=True)
    data = stream.getvalue()
    if preamble:
        return data
    if image.file_meta.TransferSyntaxUID in list(PLAIN.values())[:3]:
        return data[144 + int.from_bytes(data[140:144], "little") :]
    return data[132:]


def encapsulate(image, syntax, codestream):
    image.PixelData = encaps.encapsulate([codestream])
    image["PixelData"].VR = "OB"
    image["PixelData"].is_undefined_length = True
    image.file_meta.TransferSyntaxUID = syntax


def compress(image, syntax, other_sign=False):
    stored, bits = image.pixel_array, image.BitsStored
    if syntax == "rle":
        return image.compress(uid.RLELossless, encoding_plugin="pydicom")
    unsigned = stored.view(f"u{stored.itemsize}") & (2**bits - 1)
    spare = 8 * stored.itemsize - bits
    signed = (unsigned << spare).view(f"i{stored.itemsize}") >> spare
    either = signed if (image.PixelRepresentation == 1) != other_sign else unsigned
    if syntax == "jpeg-lossless":
        codestream = imagecodecs.jpeg8_encode(unsigned, lossless=True, bitspersample=bits)
    elif syntax == "jpeg-ls":
        codestream = imagecodecs.jpegls_encode(unsigned)
    elif syntax == "htj2k":
        codestream = imagecodecs.htj2k_encode(either, reversible=True)
    else:
        codestream = imagecodecs.jpeg2k_encode(
            either, codecformat="j2k", reversible=True, bitspersample=bits
        )
    return encapsulate(image, COMPRESSED[syntax], bytes(codestream))


def encode(picture, how):
    """`picture` must hold both 0 and 255, and be black in its first row, where padding goes."""
    image = dataset()
    inverted = how.inversion not in ("none", "empty shape")
    reverses = how.modality in ("negative slope", "table")
    shown = np.arange(256)[::-1] if inverted else np.arange(256)
    step = max(1, 2**how.bits // 400)
    lowest = (-(2 ** (how.bits - 1)) if how.signed else 0) + (20 * step if how.bits > 8 else 0)
    stored_of_grey = lowest + step * (255 - shown if reverses else shown)
    stored = stored_of_grey[picture]
    if how.padding and how.bits > 8:
        stored[0, 1:] = stored.max() + 30 * step
        image.add_new("PixelPaddingValue", "SS" if how.signed else "US", int(stored[0, 1]))

    order = ">" if how.syntax == "big-endian" else "<"
    low, high = int(stored_of_grey.min()), int(stored_of_grey.max())
    if how.modality == "table":
        entries = np.arange(high - low, -1, -1) + 7
        image.ModalityLUTSequence = [_table(entries, low, how.signed, order)]
        low, high = int(entries.min()), int(entries.max())
    elif how.modality != "none":
        slope = -1 if reverses else 1
        image.RescaleSlope, image.RescaleIntercept = slope, 300 - min(slope * low, slope * high)
        low, high = 300, 300 + high - low
    _add_voi(image, how, low, high, order)

    kind = f"{'i' if how.signed else 'u'}{1 if how.bits == 8 else 2}"
    colours = "MONOCHROME1" if "1" in how.inversion or how.inversion == "both" else "MONOCHROME2"
    image.set_pixel_data(stored.astype(kind), colours, how.bits)
    if "shape" in how.inversion or how.inversion in ("INVERSE", "both"):
        image.PresentationLUTShape = "" if "empty" in how.inversion else "INVERSE"
    if how.syntax in COMPRESSED:
        compress(image, how.syntax, how.other_sign_in_codestream)
    else:
        if how.stray_high_bits and 8 < how.bits < 16:
            stored[::2] ^= 1 << 15
        image.PixelData = stored.astype(order + kind).tobytes()
        image.file_meta.TransferSyntaxUID = PLAIN[how.syntax]
    return as_bytes(image, how.preamble)


def _add_voi(image, how, low, high, order):
    centre, width = (low + high + 1) / 2, high - low + 1
    if how.voi == "table":
        entries = np.rint(np.linspace(0, 65535, width))
        image.VOILUTSequence = [_table(entries, low, low < 0, order)]
    elif how.voi != "none":
        image.WindowCenter, image.WindowWidth = {
            "window": (centre, width),
            "several": ([centre, low], [width, 10]),
            "width 0": (centre, 0),
            "width 0 first": ([0, centre], [0, width]),
            "exact": (centre - 0.5, width - 1),
        }[how.voi]
        if how.voi == "exact":
            image.VOILUTFunction = "LINEAR_EXACT"


def _table(entries, first, signed, order):
    table = Dataset()
    # As US even where the first value is negative, which is what many writers do.
    table.add_new("LUTDescriptor", "US", [len(entries), first % 65536 if signed else first, 16])
    table.add_new("LUTData", "OW", entries.astype(f"{order}u2").tobytes())
    return table
