"""Background work in turns so short that what a person is waiting for can go in between."""

import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
SECONDS = 0.2


def one_turn(items: Sequence[T], least: int, most: int) -> Iterator[Sequence[T]]:
    """The first items, in growing batches, for as long as the next batch should still fit."""
    began, done, size = time.monotonic(), 0, least
    while done < len(items) and size >= least:
        yield items[done : done + size]
        done += size
        spent = max(time.monotonic() - began, 1e-6)
        size = min(2 * size, most, int((SECONDS - spent) * done / spent))
