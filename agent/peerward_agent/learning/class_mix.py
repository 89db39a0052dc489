"""Correcting for a site's own mix of classes, so that all sites pull towards one model.

A single-label site first draws its rare classes more often, which also evens out what batch
norm sees. The imbalance that remains is added to the logits in the loss (logit adjustment), so
the network need not learn it. The shared model thus assumes equally common classes.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

MOST_REPEATS = 8
"""How often a case may be drawn in an epoch. More would teach the network a few cases by heart."""


class ClassMix:
    def __init__(
        self, targets: NDArray[np.float32], multi_label: bool, smoothing: float = 0
    ) -> None:
        self._multi_label, self._smoothing = multi_label, smoothing
        positive = (targets == 1).sum(axis=0)
        if multi_label:
            self._draws = np.ones(len(targets))
            negative = (targets == 0).sum(axis=0)
            adjustment = np.log((positive + 0.5) / (negative + 0.5))
        else:
            drawn = _even_out(positive)
            self._draws = targets @ (drawn / np.maximum(positive, 1))
            # A class that the site never sees gets next to no push, up or down.
            adjustment = np.log((drawn + 0.01) / len(targets))
        self.adjustment = adjustment.astype(np.float32)
        # Smoothing goes towards the site's own mix, which the adjustment already predicts. Towards
        # an even one, it would teach the shared model whichever classes this site lacks.
        odds = torch.from_numpy(self.adjustment)
        self._usual = odds.sigmoid() if multi_label else odds.softmax(0)

    def epoch(self, rng: np.random.Generator) -> NDArray[np.intp]:
        """As many draws as there are cases. Each is drawn within one of its due number of times."""
        order = rng.permutation(len(self._draws))
        marks = np.arange(len(order)) + rng.random()
        picked = np.searchsorted(np.cumsum(self._draws[order]), marks, side="right")
        return rng.permutation(order[np.minimum(picked, len(order) - 1)])

    def loss(self, adjusted: Tensor, targets: Tensor) -> Tensor:
        """Summed over cases. A finding that is not known for a case is left out."""
        if self._smoothing:
            self._usual = self._usual.to(targets.device)
            targets = targets.lerp(self._usual, self._smoothing)
        if not self._multi_label:
            return functional.cross_entropy(adjusted, targets, reduction="sum")
        known = torch.logical_not(targets.isnan()).float()
        total = functional.binary_cross_entropy_with_logits(
            adjusted, targets.nan_to_num(), weight=known, reduction="sum"
        )
        return total / int(targets.shape[1])


def _even_out(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """Share an epoch's draws equally among the classes, as far as `MOST_REPEATS` allows."""
    drawn, left = np.zeros(len(counts)), float(counts.sum())
    for place, index in enumerate(np.argsort(counts)):
        drawn[index] = min(left / (len(counts) - place), MOST_REPEATS * counts[index])
        left -= drawn[index]
    return drawn
