"""Confusion matrices, ROC curves and calibration curves."""

import numpy as np

from peerward_agent.report.predictions import Floats, Indices, Mask, Predictions

BINS = 10


def confusion_cells(predictions: Predictions, at: int) -> list[list[Mask]]:
    """The rows of the confusion matrix that belong to one class, as the cases in each cell.

    Single-label: its one row, by the class called. Multi-label: [[TP, FN], [FP, TN]].
    """
    truth, calls = predictions.targets[:, at], predictions.calls
    if predictions.multi_label:
        return [[(truth == side) & (calls[:, at] == c) for c in (True, False)] for side in (1, 0)]
    return [[(truth == 1) & called for called in calls.T]]


def confusion(predictions: Predictions) -> dict[str, list[int]]:
    """For each class, its cells from `confusion_cells`, counted and laid end to end."""
    return {
        name: [int(cell.sum()) for row in confusion_cells(predictions, at) for cell in row]
        for at, name in enumerate(predictions.classes)
    }


def roc(truth: Floats, chance: Floats) -> tuple[Floats, Floats]:
    """False and true positive rates at each threshold. Both sides must have cases."""
    known = ~np.isnan(truth)
    level = np.unique(-chance[known], return_inverse=True)[1]
    false, true = (np.append(0, np.bincount(level, truth[known] == s).cumsum()) for s in (0, 1))
    return false / false[-1], true / true[-1]


def calibration_bins(chance: Floats) -> Indices:
    return np.searchsorted(np.linspace(0, 1, BINS + 1)[1:-1], chance)


def calibration_curve(truth: Floats, chance: Floats) -> tuple[Floats, Floats, Indices]:
    """Mean probability, observed share and number of cases, in each bin that has any."""
    known = ~np.isnan(truth)
    bins = np.unique(calibration_bins(chance[known]), return_inverse=True)[1]
    cases = np.bincount(bins)
    return np.bincount(bins, chance[known]) / cases, np.bincount(bins, truth[known]) / cases, cases
