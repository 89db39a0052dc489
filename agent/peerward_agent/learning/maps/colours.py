"""How attention is coloured. Light enough for the window to import."""

OPACITY = 0.6
"""At the peak. It falls to nothing with the attention, so the rest can be read as it was."""

COLOUR_MAPS = ("plasma", "viridis", "inferno", "turbo", "jet")
"""The first is the default: lightness rises evenly along it, and no part of it looks grey."""


def palette(name: str = COLOUR_MAPS[0]) -> bytes:
    """Red, green and blue for each of 256 levels."""
    from matplotlib import colormaps

    return bytes(colormaps[name](range(256), bytes=True)[:, :3].tobytes())
