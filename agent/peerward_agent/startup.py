"""What each of Peerward's processes sets first."""

import gc
import os


def collect_garbage_seldom() -> None:
    """Importing PyTorch makes a million lasting objects, which the default scans over and over."""
    gc.set_threshold(50_000)


def take_standard_input() -> int:
    """A descriptor for it, for a thread to wait on. Standard input itself is left empty.

    On Windows a waiting read of it would hang each library that loads and each child that starts.
    """
    taken = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    return taken
