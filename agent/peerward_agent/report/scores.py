"""How well probabilities match labels."""

import numpy as np
from numpy.typing import NDArray

THRESHOLD = 0.5


def decide(probabilities: NDArray[np.float32], multi_label: bool) -> NDArray[np.bool]:
    """For each case, the classes that the model calls."""
    if multi_label:
        return probabilities >= THRESHOLD
    return np.asarray(np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None])


def score(
    targets: NDArray[np.float32], probabilities: NDArray[np.float32], multi_label: bool
) -> dict[str, float | None]:
    """Means over the classes for which each score is defined; None if it is for none.

    Balanced accuracy is the mean sensitivity, or with several findings an image, each
    finding's mean of sensitivity and specificity.
    """
    from sklearn.metrics import roc_auc_score  # a second to import, and `predict` needs none of it

    aucs, accuracies = [], []
    calls = decide(probabilities, multi_label)
    for truth, chance, called in zip(targets.T, probabilities.T, calls.T, strict=True):
        present, absent = truth == 1, truth == 0
        if present.any() and absent.any():
            known = present | absent
            aucs.append(roc_auc_score(truth[known], chance[known]))
            if multi_label:
                accuracies.append((called[present].mean() + 1 - called[absent].mean()) / 2)
        if present.any() and not multi_label:
            accuracies.append(called[present].mean())
    return {
        "auc": float(np.mean(aucs)) if aucs else None,
        "balanced_accuracy": float(np.mean(accuracies)) if accuracies else None,
    }
