"""A delta in memory, whichever codec it came by."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from peerward_protocol.low_rank import Product

Vector = NDArray[np.float32]
Positions = NDArray[np.intp]
FLOAT = np.dtype("<f4")

BLOCK = 1 << 16
"""So many values stay in the processor's cache."""
LARGEST = 1e30


@dataclass(frozen=True)
class Delta:
    """`values` at `positions`, `products` in their tensors, and zero elsewhere.

    With no positions, `values` is the whole vector.
    """

    values: Vector
    positions: Positions | None = None
    products: tuple[Product, ...] = ()

    @property
    def where(self) -> Positions | slice:
        return slice(None) if self.positions is None else self.positions

    def add_to(self, total: Vector, share: float = 1) -> None:
        coefficient = np.float32(share)
        if self.positions is None:
            for start in range(0, len(total), BLOCK):
                total[start : start + BLOCK] += coefficient * self.values[start : start + BLOCK]
        else:
            np.add.at(total, self.positions, coefficient * self.values)
        for product in self.products:
            total[product.matrix.span] += product.values(coefficient)

    def spread(self, size: int) -> Vector:
        whole = np.zeros(size, np.float32)
        self.add_to(whole)
        return whole


def sane(values: Vector) -> bool:
    """Finite, with room to add and subtract. A NaN fails either comparison."""
    return bool(values.min(initial=0) > -LARGEST and values.max(initial=0) < LARGEST)
