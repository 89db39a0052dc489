"""Open the file or files of one case, in any format. A file's content decides, not its name."""

import hashlib
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from io import BytesIO
from typing import TYPE_CHECKING, Literal

from peerward_agent.imaging.disk import (
    FileRef,
    Unreadable,
    is_archive,
    members,
    open_file,
    read_file,
)
from peerward_agent.imaging.formats import raster
from peerward_agent.imaging.formats.frame import Frame, check_size
from peerward_agent.imaging.header import Header

if TYPE_CHECKING:
    from pydicom import Dataset

IMAGE_ENDINGS = (
    *(".dcm", ".dicom", ".ima", ".nii", ".nii.gz"),
    *(".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp"),
)
_OTHER_PICTURES = (".gif", ".webp", ".heic", ".jp2", ".mha", ".mhd", ".nrrd", ".dcm.gz")
_HEAD = 2048
_NOT_AN_IMAGE = "not a DICOM, PNG, JPEG, TIFF, BMP or NIfTI image"


class Original:
    def __init__(self, files: Sequence[FileRef]) -> None:
        self.files = files

    @cached_property
    def _data(self) -> bytes:
        return read_file(self.files[0])

    @cached_property
    def content(self) -> str:
        digests = [hashlib.sha256(self._data).digest()]
        digests += [hashlib.sha256(read_file(file)).digest() for file in self.files[1:]]
        return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:32]

    def open(self) -> tuple[Header, list[Frame]]:
        """The first file's header, and the frames of all of them in the order they are stored."""
        header, frames = _open(self._data)
        check_size(1, 1, len(self.files))
        for file in self.files[1:]:
            frames += _open_later(file)
        check_size(1, 1, len(frames))
        return header, frames


def scan(file: FileRef) -> Header:
    """Read no more of a file than it takes to say what it is."""
    with explained():
        if is_archive(file):
            members(file.path)
        if file.member.lower().endswith(".zip"):
            raise Unreadable("an archive inside an archive is not opened; unpack the outer one")
        named_as_image = file.name.lower().endswith(IMAGE_ENDINGS + _OTHER_PICTURES)
        with open_file(file) as stream:
            kind = _kind(stream.read(_HEAD))
            if kind == "clutter" and named_as_image:
                raise Unreadable(_NOT_AN_IMAGE)
            if kind != "dicom":
                return Header(kind)
            from peerward_agent.imaging.formats import dicom, dicom_header

            stream.seek(0)
            return dicom_header.header(dicom.parse(stream, pixels=False))


@contextmanager
def explained() -> Iterator[None]:
    """A library's own message may quote the header, and so name a patient."""
    try:
        yield
    except (Unreadable, ImportError):
        raise
    except FileNotFoundError:
        raise Unreadable("file not found") from None
    except MemoryError:
        raise Unreadable("there was not enough memory to read it", lasting=False) from None
    except Exception as error:
        if isinstance(error, OSError) and error.errno and error.strerror:
            raise Unreadable(f"cannot be opened: {error.strerror}", lasting=False) from None
        raise Unreadable("the file is damaged or cut short, and cannot be decoded") from error


def _open(data: bytes) -> tuple[Header, list[Frame]]:
    kind = _kind(data[:_HEAD])
    if kind == "clutter":
        raise Unreadable(_NOT_AN_IMAGE if data else "the file is empty")
    if kind == "picture":
        return Header(kind), raster.frames(data)
    if kind == "nifti":
        from peerward_agent.imaging.formats import nifti

        return Header(kind), nifti.frames(data)
    from peerward_agent.imaging.formats import dicom, dicom_header

    dataset = dicom.parse(BytesIO(data), pixels=True)
    header = dicom_header.header(dataset)
    if header.kind == "clutter":
        raise Unreadable("a DICOM report or other object, not an image")
    return header, dicom.frames(dataset, lambda: dataset)


def _open_later(file: FileRef) -> list[Frame]:
    with open_file(file) as stream:
        if _kind(stream.read(_HEAD)) != "dicom":
            return [Frame(lambda: _open(read_file(file))[1][0].grey())]
        from peerward_agent.imaging.formats import dicom

        stream.seek(0)
        dataset = dicom.parse(stream, pixels=False)
    whole = partial(_whole, file)
    return dicom.frames(dataset, whole)


def _whole(file: FileRef) -> "Dataset":
    from peerward_agent.imaging.formats import dicom

    return dicom.parse(BytesIO(read_file(file)), pixels=True)


def _kind(head: bytes) -> Literal["dicom", "picture", "nifti", "clutter"]:
    if b"DICM" in (head[128:132], head[:4]):
        return "dicom"
    if head.startswith(tuple(raster.SIGNATURES)):
        # Text can begin with "BM" too, but has no zeros after it.
        return "clutter" if head.startswith(b"BM") and head[6:10] != bytes(4) else "picture"
    inner = head
    if head.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            inner = zlib.decompressobj(31).decompress(head, _HEAD)
    if inner[344:348] == b"n+1\0" or inner[4:8] == b"n+2\0":
        return "nifti"
    # With no preamble a file begins with an early element of group 2 or 8, and soon has a UID.
    begins = head[:2] in (b"\2\0", b"\x08\0", b"\0\x08", b"\0\0") and 0 in head[2:4]
    return "dicom" if begins and b"1.2.840.10008." in head else "clutter"
