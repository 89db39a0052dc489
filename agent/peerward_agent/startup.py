"""What each of Peerward's processes sets first."""

import gc


def collect_garbage_seldom() -> None:
    """Importing PyTorch makes a million lasting objects, which the default scans over and over."""
    gc.set_threshold(50_000)
