"""A tensor's change as the product of two thin matrices of small whole numbers.

Every partial sum of such a product is a whole number that float32 holds exactly, so any BLAS, in
any order, gives the same bits.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Factor = NDArray[np.int8]

THINNESS = 12
"""The two factors have this many times fewer values than their product."""
MOST_RANK = 1024
LARGEST_SUM = MOST_RANK * 128**2


@dataclass(frozen=True)
class Matrix:
    """A tensor of the model, as near to a square as its dimensions allow."""

    start: int
    rows: int
    columns: int

    @classmethod
    def of(cls, start: int, shape: tuple[int, ...]) -> "Matrix":
        size = math.prod(shape)
        rows = min((math.prod(shape[:k]) for k in range(len(shape))), key=lambda n: n + size // n)
        return cls(start, rows, size // rows)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.rows * self.columns)

    @property
    def rank(self) -> int:
        values = THINNESS * (self.rows + self.columns)
        return min(MOST_RANK, -(-self.rows * self.columns // values))


@dataclass(frozen=True)
class Product:
    """`scale * left.T @ right`. Both factors have a row for each of the matrix's `rank`."""

    matrix: Matrix
    left: Factor
    right: Factor
    scale: np.float32

    def values(self, coefficient: np.float32) -> NDArray[np.float32]:
        whole = self.left.T.astype(np.float32) @ self.right.astype(np.float32)
        whole *= coefficient * self.scale
        return whole.ravel()

    def square(self) -> float:
        """The sum of the values' squares, from the factors alone."""
        left, right = self.left.astype(np.float64), self.right.astype(np.float64)
        return float(self.scale) ** 2 * math.fsum(((left @ left.T) * (right @ right.T)).flat)
