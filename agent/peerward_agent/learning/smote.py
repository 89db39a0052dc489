"""SMOTE (Chawla et al. 2002): made-up features that lie between those of two similar cases."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float32]
NEIGHBOURS = 5


def oversample(features: Rows, targets: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """The given rows, then new ones until each class of two or more is as large as the largest."""
    from imblearn.over_sampling import SMOTE  # a second to import, and few studies need it

    labels, counts = targets.argmax(axis=1), targets.sum(axis=0).astype(int)
    for label in np.flatnonzero((counts > 1) & (counts < counts.max())).tolist():
        sampler = SMOTE(
            sampling_strategy={label: counts.max()},
            k_neighbors=min(NEIGHBOURS, counts[label] - 1),
            random_state=int(rng.integers(2**32)),
        )
        features, labels = sampler.fit_resample(features, labels)
    return features, np.eye(len(counts), dtype=np.float32)[labels]
