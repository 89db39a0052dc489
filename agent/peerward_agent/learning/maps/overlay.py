"""Attention as colour over the original picture."""

from collections.abc import Mapping, Sequence
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, PngImagePlugin

from peerward_agent.imaging.formats.frame import Grey
from peerward_agent.learning.maps.colours import OPACITY, palette


def overlay(picture: Grey, heat: NDArray[np.float32]) -> Image.Image:
    levels = Image.fromarray(np.rint(255 * heat).astype(np.uint8))
    cover = levels.point(lambda level: round(OPACITY * level))
    levels.putpalette(palette())
    return Image.composite(levels.convert("RGB"), Image.fromarray(picture).convert("RGB"), cover)


def side_by_side(images: Sequence[Image.Image], captions: Sequence[str]) -> Image.Image:
    width, height = max(i.width for i in images), max(i.height for i in images)
    sheet, size = Image.new("RGB", (width * len(images), height)), max(10, height // 28)
    for place, (image, caption) in enumerate(zip(images, captions, strict=True)):
        sheet.paste(image, (place * width, 0))
        corner = place * width + size // 2, size // 2
        ImageDraw.Draw(sheet).text(corner, caption, font_size=size, stroke_width=1, stroke_fill=0)
    return sheet


def as_png(image: Image.Image, notes: Mapping[str, str]) -> bytes:
    text, png = PngImagePlugin.PngInfo(), BytesIO()
    for key, note in notes.items():
        text.add_text(key, note)
    image.save(png, "PNG", pnginfo=text, compress_level=1)
    return png.getvalue()
