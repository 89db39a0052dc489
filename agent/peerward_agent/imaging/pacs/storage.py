"""What the PACS may store with us over DIMSE, whether by C-GET or by C-MOVE."""

import struct
from collections.abc import Iterable
from io import BytesIO

from pydicom import uid
from pydicom.filereader import data_element_generator
from pynetdicom.events import Event

from peerward_agent.imaging.pacs.link import Delivery, Target

PLAIN = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
COMPRESSED = [
    *(uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless),
    *(uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.RLELossless, uid.JPEG2000, uid.HTJ2K),
    *(uid.JPEGLSNearLossless, uid.JPEGExtended12Bit, uid.JPEGBaseline8Bit),
]
"""Lossless first: where the PACS offers a choice, it must not be made to lose detail."""
IMAGES = [
    uid.ComputedRadiographyImageStorage,
    uid.DigitalXRayImageStorageForPresentation,
    uid.DigitalXRayImageStorageForProcessing,
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
    uid.SecondaryCaptureImageStorage,
]
OTHERS = [
    uid.BasicTextSRStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.XRayRadiationDoseSRStorage,
    uid.KeyObjectSelectionDocumentStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.EncapsulatedPDFStorage,
    uid.RawDataStorage,
    uid.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,
    uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
]
"""They come along with an exam, and to refuse one would fail the whole request."""

_SUCCESS, _NOT_AUTHORISED, _OUT_OF_RESOURCES = 0, 0x0124, 0xA700
_UID_TAGS = 0x0020000D, 0x0020000E, 0x00080018


def deliver(store: Event, open_requests: Iterable[Delivery]) -> int:
    """Take a C-STORE if it was asked for, byte for byte, and give the status to answer with."""
    stream = store.request.DataSet  # type: ignore[union-attr]
    assert stream is not None
    syntax = store.context.transfer_syntax
    image = _identity(stream, implicit=syntax == uid.ImplicitVRLittleEndian)
    asking = [delivery for delivery in open_requests if delivery.wants(image)]
    if not asking:
        return _NOT_AUTHORISED
    data = _file_start(syntax) + stream.getbuffer()
    taken = [delivery.take(image, data) for delivery in asking]
    return _SUCCESS if all(taken) else _OUT_OF_RESOURCES


def _identity(stream: BytesIO, *, implicit: bool) -> Target:
    stream.seek(0)
    last = max(_UID_TAGS)
    elements = data_element_generator(stream, implicit, True, lambda tag, *_: int(tag) > last)
    found = {int(element.tag): element.value for element in elements}
    return Target(*((found.get(tag) or b"").decode("latin-1").strip("\0 ") for tag in _UID_TAGS))


def _file_start(syntax: str) -> bytes:
    """pynetdicom's would hold its version, and a case is known by its bytes."""
    value = syntax.encode() + bytes(len(syntax) % 2)
    element = struct.pack("<HH2sH", 2, 0x10, b"UI", len(value)) + value
    return bytes(128) + b"DICM" + struct.pack("<HH2sHI", 2, 0, b"UL", 4, len(element)) + element
