"""A page of small pictures: a sample of each class, exactly as the model will see it."""

from io import BytesIO

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from peerward_agent.imaging.cases import Cases

_TILE, _GAP, _TITLE = 128, 4, 24
_ACROSS, _MOST_CLASSES = 10, 30


def contact_sheet(cases: Cases) -> bytes:
    """A PNG. It names no file and no patient. A volume is shown by its middle slice."""
    positive = cases.targets == 1
    groups = {name: np.flatnonzero(positive[:, at]) for at, name in enumerate(cases.classes)}
    groups["(no finding)"] = np.flatnonzero(~positive.any(axis=1))
    shown = [(name, found) for name, found in groups.items() if len(found)][:_MOST_CLASSES]
    lines = 2 if len(shown) <= 4 else 1
    step = _TILE + _GAP
    page = Image.new("L", (_ACROSS * step + _GAP, (_TITLE + lines * step) * max(1, len(shown))), 32)
    draw, font, top = ImageDraw.Draw(page), ImageFont.load_default(15), 0
    for name, found in shown:
        draw.text((_GAP, top + 3), f"{name}: {len(found):,}", fill=255, font=font)
        count = min(len(found), lines * _ACROSS)
        for place, index in enumerate(found[np.linspace(0, len(found) - 1, count).astype(int)]):
            slices, _ = cases.pixels([index])
            tile = Image.fromarray(slices[len(slices) // 2]).resize((_TILE, _TILE))
            line, column = divmod(place, _ACROSS)
            page.paste(tile, (_GAP + column * step, top + _TITLE + line * step))
        top += _TITLE + -(-count // _ACROSS) * step
    encoded = BytesIO()
    page.crop((0, 0, page.width, max(top, _TITLE))).save(encoded, "PNG", compress_level=3)
    return encoded.getvalue()
