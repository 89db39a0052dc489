"""What a view model says of a table, with no Qt in it."""

from typing import NamedTuple

from peerward_gui.theme.tokens import Tone


class Cell(NamedTuple):
    text: str
    pill: Tone | None = None
    series: int | None = None
    """The colour of a dot before the text, as of a curve. Below zero it is grey."""
    bar: float | None = None
    """The share that a bar behind the text fills."""
    muted: bool = False
    strong: bool = False


class Column(NamedTuple):
    title: str
    width: int = 0
    """Zero takes the room that is left."""
    numeric: bool = False


Rows = dict[str, list[Cell]]
"""By a key that stays the same for as long as the row does."""
