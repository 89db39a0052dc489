"""The viewer's two tables: what was left out of the worklist, and the mouse and keys."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from peerward_agent.imaging.notes import counted
from peerward_agent.imaging.source import Skipped
from peerward_gui.cells import Cell, Column
from peerward_gui.remedies import for_the_window
from peerward_gui.viewer.wording import sentence
from peerward_gui.widgets.dialogs import Dialog
from peerward_gui.widgets.layout import Card
from peerward_gui.widgets.table import Table

_WIDTH = 860
_CONTROLS = (
    ("Window and level", "Drag, or Ctrl and an arrow. Across is width, up and down is level"),
    ("Zoom", "Right-drag, Ctrl and the wheel, or + and -"),
    ("Pan", "Middle-drag, or Shift and drag, or Shift and an arrow"),
    ("What a plain drag does", "W for the window, P to pan, Z to zoom"),
    ("Slices", "The wheel, Up and Down, Home and End, or the rail on the right"),
    ("Next slice with a map", "N"),
    ("Previous and next case", "Page Up and Page Down, or Left and Right"),
    ("Window presets", "1 to 7"),
    ("Invert", "I"),
    ("Fit", "F, or double-click"),
    ("Reset", "R"),
    ("Hide or show the map", "M"),
    ("Hide or show annotations", "A"),
    ("Side by side", "C"),
    ("Open, and save as PNG", "Ctrl+O and Ctrl+S"),
)


def show_skipped(parent: QWidget, skipped: Sequence[Skipped]) -> None:
    said = {reason: sentence(for_the_window(reason)) for reason in {s.reason for s in skipped}}
    dialog = Dialog(parent, "Left out of the worklist", f"{counted(len(skipped), 'item')}.", _WIDTH)
    _fill(dialog, "What", "Why", [(each.image, said[each.reason]) for each in skipped])


def show_controls(parent: QWidget) -> None:
    dialog = Dialog(parent, "Mouse and keys", "Arrows act on the image once it is clicked.", _WIDTH)
    _fill(dialog, "For", "Use", _CONTROLS)


def _fill(dialog: Dialog, left: str, right: str, pairs: Sequence[tuple[str, str]]) -> None:
    table = Table(left, [Column(left, 250), Column(right)], most_rows=11)
    table.fill({str(at): list(map(Cell, pair)) for at, pair in enumerate(pairs)})
    dialog.fill(Card("", table), leave="Close")
