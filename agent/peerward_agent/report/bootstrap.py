"""Drawing patients with replacement, as matrix products.

Every score is a function of sums over cases, or for the AUC over pairs of cases. Those are summed
for each patient once, and a draw is only a row of weights. Row 0 of every result is the sample
itself.
"""

from dataclasses import dataclass

import numpy as np

from peerward_agent.report.predictions import Floats, Indices, Mask

DRAWS = 10_000
MOST_BUNDLES = 1000
"""More patients than this are dealt at random into so many bundles, which are drawn whole. A sum
keeps its variance, and time and memory stop growing."""


@dataclass(frozen=True)
class Estimate:
    """A score and its 95% interval. None is undefined."""

    value: float | None
    low: float | None = None
    high: float | None = None


class Bootstrap:
    def __init__(self, owners: Indices, draws: int) -> None:
        rng, patients = np.random.default_rng(0), int(owners.max(initial=0)) + 1
        self._size = size = min(patients, MOST_BUNDLES)
        self._bundles = rng.permutation(patients)[owners] % size
        self._weights = np.empty((draws, size), np.float32)
        for block in np.array_split(self._weights, draws // 100 + 1):
            drawn = rng.integers(size, size=block.shape) + size * np.arange(len(block))[:, None]
            block[:] = np.bincount(drawn.ravel(), minlength=block.size).reshape(block.shape)

    def sums(self, *columns: Floats | Mask) -> Floats:
        """[columns, 1 + draws]: each column's sum over the cases."""
        bundled = np.array([np.bincount(self._bundles, c, self._size) for c in columns])
        return np.column_stack([bundled.sum(axis=1), bundled.astype(np.float32) @ self._weights.T])

    def wins(self, scores: Floats, present: Mask, absent: Mask) -> Floats:
        """[1 + draws]: the pairs in which the case with the class scores higher. A tie is half."""
        order = np.argsort(scores[present])
        ranked = scores[present][order]
        winners, winner_of = np.unique(self._bundles[present][order], return_inverse=True)
        places = [np.searchsorted(ranked, scores[absent], side) for side in ("left", "right")]
        place, loser_of = np.concatenate(places), np.tile(self._bundles[absent], 2)
        losers = np.unique(loser_of)
        pairs = np.empty((len(losers), len(winners)))
        for row, loser in zip(pairs, losers, strict=True):
            beaten = np.bincount(place[loser_of == loser], minlength=len(ranked) + 1).cumsum()
            row[:] = np.bincount(winner_of, beaten[:-1] / 2, len(winners))
        single = pairs.astype(np.float32)
        drawn = [
            np.einsum("dw,dw->d", block.take(losers, 1) @ single, block.take(winners, 1))
            for block in np.array_split(self._weights, 20)
        ]
        return np.concatenate([[pairs.sum()], *drawn])


def estimate(values: Floats) -> Estimate:
    """The percentile interval of the draws in which the score is defined.

    Draws that all agree, as for a sensitivity of 5 in 5, say nothing of the uncertainty, and
    give no interval.
    """
    value, drawn = float(values[0]), values[1:][np.isfinite(values[1:])]
    if not np.isfinite(value):
        return Estimate(None)
    low, high = np.quantile(drawn, [0.025, 0.975]).tolist() if len(drawn) else (value, value)
    if high - low < 1e-6:
        return Estimate(value)
    return Estimate(value, min(low, value), max(high, value))
