"""What a decoder process does with one case."""

from functools import cache
from pathlib import Path

from peerward_agent.imaging.cases import digest_of
from peerward_agent.imaging.decoding.cache import PixelCache, Prepared
from peerward_agent.imaging.decoding.prepare import Picture, scaled, with_pictures
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.disk import FileRef
from peerward_agent.imaging.formats.original import Original, explained

_open_cache = cache(PixelCache)


def decode(
    folder: Path, rendering: Rendering, files: tuple[FileRef, ...]
) -> tuple[Prepared, bytes]:
    """A file that was only moved, copied or touched is known by its content, and not decoded."""
    original = Original(files)
    with explained():
        content = original.content
    if known := _open_cache(folder, rendering).get(content):
        return known, b""
    return decode_original(original, rendering)


def decode_original(original: Original, rendering: Rendering) -> tuple[Prepared, bytes]:
    def square(picture: Picture) -> tuple[bytes, str, bool, bool]:
        pixels, blank = scaled(picture, rendering.size)
        digest = "" if blank else digest_of(pixels)
        return pixels.tobytes(), digest, picture.is_ct, picture.lungs_missed

    with explained():
        header, frames = original.open()
        squares, damaged = with_pictures(frames, rendering, square)
    pixels, digests, is_ct, missed = zip(*squares, strict=True)
    prepared = Prepared(original.content, header, list(digests), is_ct[0], all(missed), damaged)
    return prepared, b"".join(pixels)
