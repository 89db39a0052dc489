"""A round's updates as numbers: checked, measured, and the same to the bit on every machine."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from peerward_protocol import codecs
from peerward_protocol.deltas import BLOCK, FLOAT, Delta, Positions, Vector, sane
from peerward_protocol.errors import PeerError
from peerward_protocol.plan import Layout
from peerward_protocol.records import Record, Update
from peerward_protocol.values import BlobId, RecordId

DELTAS_HELD = 4

Read = Callable[[BlobId], bytes | memoryview]


class BadUpdateError(PeerError):
    def __init__(self, update: RecordId, reason: str) -> None:
        super().__init__(reason)
        self.update = update


class Reader:
    """Holds only a few deltas, so that memory does not grow with the number of sites."""

    def __init__(self, layout: Layout, read: Read) -> None:
        self.layout = layout
        self._is_buffer, self.buffers = buffers_of(layout)
        self._read = read
        self._checked: set[BlobId] = set()
        self._decode = lru_cache(DELTAS_HELD)(lambda blob: codecs.decode(layout, read(blob)))

    def base(self, update: Record[Update]) -> Vector:
        data = self._read(blob := update.body.base)
        if blob not in self._checked:
            if len(data) != self.layout.dense_bytes or not sane(np.frombuffer(data, FLOAT)):
                raise BadUpdateError(update.id, "an update's base is not a model of this study")
            self._checked.add(blob)
        return np.frombuffer(data, FLOAT)

    def delta(self, update: Record[Update]) -> Delta:
        try:
            return self._decode(update.body.delta.id)
        except PeerError as error:
            raise BadUpdateError(update.id, str(error)) from error

    def change(self, update: Record[Update], reference: Record[Update]) -> Delta:
        """From the base of `reference` to the model that `update` stands for."""
        delta = self.delta(update)
        if update.body.base == reference.body.base:
            return delta
        change = self.base(update) - self.base(reference)
        delta.add_to(change)
        return Delta(change)

    def learned(self, delta: Delta) -> Delta:
        """As plain values, with zero for the buffers, which have another scale altogether."""
        if delta.products:
            delta = Delta(delta.spread(self.layout.size))
        return Delta(np.where(self._is_buffer[delta.where], 0, delta.values), delta.positions)

    def square(self, delta: Delta) -> float:
        """Of its learned values."""
        plain = square(self.learned(Delta(delta.values, delta.positions)).values)
        return math.fsum([plain, *(product.square() for product in delta.products)])

    def statistics(self, update: Record[Update], delta: Delta) -> Vector:
        """The buffers of the model that `update` stands for."""
        values, chosen = self.base(update)[self.buffers], self._is_buffer[delta.where]
        positions = self.buffers if delta.positions is None else delta.positions[chosen]
        values[np.searchsorted(self.buffers, positions)] += delta.values[chosen]
        return values


def dot(one: Vector, other: Vector) -> float:
    """Products are exact in float64, and are added element by element in a fixed order."""
    lanes = np.zeros(min(BLOCK, len(one)))
    for start in range(0, len(one), BLOCK):
        block = slice(start, start + BLOCK)
        products = np.multiply(one[block], other[block], dtype=np.float64)
        lanes[: len(products)] += products
    while (count := len(lanes)) > 1:
        lanes[: count // 2] += lanes[(count + 1) // 2 :]
        lanes = lanes[: (count + 1) // 2]
    return float(lanes.sum())


def square(vector: Vector) -> float:
    return dot(vector, vector)


@lru_cache(maxsize=1)
def buffers_of(layout: Layout) -> tuple[NDArray[np.bool], Positions]:
    """The values that are measured and not learned: as a mask, and as positions."""
    mask = np.repeat([t.buffer for t in layout.tensors], [t.size for t in layout.tensors])
    return mask, np.flatnonzero(mask)
