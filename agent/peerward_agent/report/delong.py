"""DeLong's variance of an AUC, and his test between two models.

Each case's share of the AUC is summed for its patient before it is squared, as in Obuchowski's
extension to clustered data, so that ten images of one patient do not count as ten patients. With
one image a patient, it is DeLong's own.
"""

import math
from collections.abc import Sequence

import numpy as np

from peerward_agent.report.predictions import Floats, Predictions


def auc_and_variance(
    predictions: Predictions, classes: Sequence[int]
) -> tuple[float, float | None]:
    """The mean over `classes`, each of which must have cases on both sides."""
    auc, influence = _influence(predictions, classes)
    variance = float(influence @ influence)
    return auc, None if math.isnan(variance) else variance


def delong_p(first: Predictions, second: Predictions, classes: Sequence[int] = ()) -> float | None:
    """Two-sided, for the mean AUC of two models on the same cases in the same order."""
    if not (classes := classes or first.classes_with(1)):
        return None
    (one, of_one), (other, of_other) = _influence(first, classes), _influence(second, classes)
    error = float(np.linalg.norm(of_one - of_other))
    return math.erfc(abs(one - other) / error / math.sqrt(2)) if error > 1e-12 else None


def _influence(predictions: Predictions, classes: Sequence[int]) -> tuple[float, Floats]:
    """The AUC, and how far each patient moves it. NaN if a side has only one patient."""
    aucs, influence = [], np.zeros(predictions.count_patients())
    for at in classes:
        chance = predictions.probabilities[:, at]
        present, absent = (predictions.targets[:, at] == side for side in (1, 0))
        beating = share_below(chance[present], chance[absent])
        beaten = 1 - share_below(chance[absent], chance[present])
        aucs.append(beating.mean())
        for side, shares in (present, beating), (absent, beaten):
            count = predictions.count_patients(side)
            unbiased = math.sqrt(count / (count - 1)) if count > 1 else math.nan
            moved = (shares - aucs[-1]) * unbiased / len(shares)
            influence += np.bincount(predictions.owners[side], moved, len(influence))
    return float(np.mean(aucs)), influence / len(classes)


def share_below(scores: Floats, others: Floats) -> Floats:
    ranked = np.sort(others)
    twice = np.searchsorted(ranked, scores, "left") + np.searchsorted(ranked, scores, "right")
    return twice / (2 * len(others))
