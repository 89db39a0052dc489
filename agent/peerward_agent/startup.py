"""What each of Peerward's processes sets first."""

import atexit
import gc
import os
from typing import NamedTuple


class Processes(NamedTuple):
    rank: int
    size: int


def processes() -> Processes:
    """This one's place among those that torchrun started for the site."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return Processes(0, 1)
    return Processes(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))


def collect_garbage_seldom() -> None:
    """Importing PyTorch makes a million lasting objects, which the default scans over and over."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # and again for most of a second at exit


def limit_threads(threads: int | None) -> None:
    """Before PyTorch is imported."""
    # Waiting threads would spin 300 times as long, and so starve each other on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    if threads:
        os.environ["OMP_NUM_THREADS"] = str(threads)


def reuse_freed_memory(*, in_every_thread: bool = False) -> None:
    """glibc returns each large array to the kernel, which then zeroes pages for the next.

    Other threads can reuse only by sharing one heap, over which PyTorch's threads would fight.
    """
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
        if in_every_thread:
            libc.mallopt(arena_max, 1)


def take_standard_input() -> int:
    """A descriptor for it, for a thread to wait on. Standard input itself is left empty.

    On Windows a waiting read of it would hang each library that loads and each child that starts.
    """
    taken = os.dup(0)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    return taken
