"""PNG, JPEG, TIFF and BMP."""

from collections.abc import Callable
from functools import partial
from io import BytesIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.formats import grey
from peerward_agent.imaging.formats.frame import Frame, Grey, Levels, check_size, too_large

SIGNATURES = {
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
    b"II*\0": "TIFF",
    b"MM\0*": "TIFF",
    b"II+\0": "TIFF",
    b"BM": "BMP",
}
_PNG_BIT_DEPTH = 24
_TIFF_SIZE, _TIFF_BITS, _TIFF_ORIENTATION, _TIFF_CHANNELS = (256, 257), 258, 274, 277
_TIFF_PLANES, _SEPARATE = 284, 2
_TIFF_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0


def frames(data: bytes) -> list[Frame]:
    """The pages of a TIFF are slices, but for thumbnails."""
    formats = [name for signature, name in SIGNATURES.items() if data.startswith(signature)]
    try:
        image = Image.open(BytesIO(data), formats=formats)
    except Image.DecompressionBombError:
        raise too_large() from None
    except UnidentifiedImageError:
        if formats != ["TIFF"]:
            raise
        return [Frame(partial(_grey, read), levels=read) for read in _rare_tiff(data)]
    size, count = image.size, getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    check_size(*size, count)
    pages = [page for page in range(count) if _turn_to(image, page).size == size]
    readers = [partial(_levels, image, page, data) for page in pages]
    return [Frame(partial(_grey, read), levels=read) for read in readers]


def _rare_tiff(data: bytes) -> list[Callable[[], Levels]]:
    """Pillow opens none of 16- or 64-bit floats or 64-bit integers, which NumPy's users save."""
    import imagecodecs
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    def levels(page: int, inverse: bool) -> Levels:
        return Levels(imagecodecs.tiff_decode(data, index=page).astype(np.float64), None, inverse)

    stream, tags = BytesIO(data), ImageFileDirectory_v2(data[: 16 if data[2:3] == b"+" else 8])
    pages: list[tuple[list[int], bool]] = []
    while tags.next:
        stream.seek(tags.next)
        tags.load(stream)
        size, shades = [tags[tag] for tag in _TIFF_SIZE], tags.get(_TIFF_PHOTOMETRIC, 1)
        check_size(size[0], size[1], len(pages) + 1)
        if max(shades, tags.get(_TIFF_CHANNELS, 1), tags.get(_TIFF_ORIENTATION, 1)) > 1:
            raise Unreadable("this kind of TIFF is not supported; save it as 16-bit grey")
        pages.append((size, shades == _WHITE_IS_ZERO))
    full = pages[0][0]
    return [partial(levels, n, inverse) for n, (size, inverse) in enumerate(pages) if size == full]


def _turn_to(image: Image.Image, page: int) -> Image.Image:
    image.seek(page)
    return image


def _grey(read: Callable[[], Levels]) -> Grey:
    levels = read()
    picture = grey.as_stored(levels.values)
    return 255 - picture if levels.inverse else picture


def _levels(image: Image.Image, page: int, data: bytes) -> Levels:
    _turn_to(image, page)
    if image.mode in ("RGB", "RGBA") and _has_sixteen_bits(image, data):
        return Levels(_deep_colour(image, data))
    if image.mode[0] in "IF":
        # Pillow inverts such a TIFF only when it has eight bits or fewer.
        inverse = image.getexif().get(_TIFF_PHOTOMETRIC) == _WHITE_IS_ZERO
        return Levels(np.asarray(ImageOps.exif_transpose(image)), inverse=inverse)
    image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return Levels(np.asarray(image.convert("L")))


def _has_sixteen_bits(image: Image.Image, data: bytes) -> bool:
    if image.format == "TIFF":
        return bool(np.max(image.getexif()[_TIFF_BITS]) == 16)
    return image.format == "PNG" and data[_PNG_BIT_DEPTH] == 16


def _deep_colour(image: Image.Image, data: bytes) -> grey.Numbers:
    """Pillow would keep the upper eight bits, and so four of a 12-bit radiograph's."""
    import imagecodecs

    if image.format == "PNG":
        channels = imagecodecs.png_decode(data)
    else:
        channels = imagecodecs.tiff_decode(data, index=image.tell())
        if image.getexif().get(_TIFF_PLANES) == _SEPARATE:
            channels = np.moveaxis(channels, 0, -1)
    values = grey.luminance(channels) if channels.shape[-1] > 2 else channels[..., 0]
    if channels.shape[-1] % 2 == 0:
        values = values * (channels[..., -1] / 65535)
    return values
