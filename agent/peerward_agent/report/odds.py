"""Between probabilities and log odds. SciPy has these, and takes a quarter second to import."""

import numpy as np
from numpy.typing import ArrayLike

from peerward_agent.report.predictions import Floats

_RESOLUTION = 1e-7
"""A network's float32 output comes no closer to one."""


def logit(probability: ArrayLike) -> Floats:
    inside = np.clip(np.asarray(probability, float), _RESOLUTION, 1 - _RESOLUTION)
    return np.asarray(np.log(inside / (1 - inside)))


def expit(odds: ArrayLike) -> Floats:
    return np.asarray(np.exp(-np.logaddexp(0, -np.asarray(odds, float))))


def log(probability: ArrayLike) -> Floats:
    return np.asarray(np.log(np.maximum(np.asarray(probability, float), _RESOLUTION**4)))


def softmax(evidence: Floats) -> Floats:
    return np.asarray(np.exp(evidence - np.logaddexp.reduce(evidence, axis=-1, keepdims=True)))
