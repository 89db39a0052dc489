"""A whole update, clipped and then noised, with a bound that follows the sites' median.

The bound (Andrew et al. 2021) is a buffer of the model. Each site moves it by a noised vote on
whether its own update fitted, so the mix sets it from released values alone.
"""

import math

import numpy as np
import torch

from peerward_agent.learning.privacy.randomness import noised
from peerward_protocol.deltas import Vector
from peerward_protocol.measures import buffers_of, square
from peerward_protocol.noise import Noise, noise_makers
from peerward_protocol.plan import Layout
from peerward_protocol.privacy_settings import PrivacySettings

CLIP_BOUND = "clip_bound"
FIRST_BOUND = 0.1
QUANTILE = 0.5
RATE = 0.2
MOST_JITTER = 0.1
"""How far noise may move the bound's logarithm in a round. With few sites it slows `RATE`."""
FURTHEST = math.log(1000)
VOTE_SHARE = 0.1
"""Of each round's privacy cost."""
LEVEL = 16.0
"""The buffer's first value. Near zero, one site's could seem outsized beside the others'."""


def bound_of(privacy: PrivacySettings, buffer: float) -> float:
    return (privacy.clip or FIRST_BOUND) * math.exp(min(max(buffer - LEVEL, -FURTHEST), FURTHEST))


def clipped(delta: Vector, bound: float) -> tuple[Vector, bool]:
    """And whether it fitted. A diverged update becomes none, since failing would tell."""
    length = math.sqrt(square(delta))
    if not math.isfinite(length):
        return np.zeros_like(delta), False
    return delta * np.float32(min(1.0, bound / (length + 1e-12))), length <= bound


def noised_update(
    privacy: PrivacySettings, layout: Layout, base: Vector, delta: Vector, noise: Noise
) -> Vector:
    """Any other data at this site could move the update by twice the bound, and the vote by one."""
    sizes = [tensor.size for tensor in layout.tensors]
    learned = ~buffers_of(layout)[0]
    place = sum(sizes[: [tensor.name for tensor in layout.tensors].index(CLIP_BOUND)])
    bound = bound_of(privacy, float(base[place]))
    kept, fitted = clipped(delta[learned], bound)
    share = noise.multiplier / math.sqrt(noise_makers(privacy, noise.sites))
    on_update, on_vote = 2 * bound * share / (1 - VOTE_SHARE) ** 0.5, share / VOTE_SHARE**0.5
    update = np.zeros_like(delta)
    update[learned] = noised(torch.from_numpy(kept), on_update).numpy()
    vote = float(noised(torch.tensor(float(fitted)), on_vote))
    update[place] = -min(RATE, MOST_JITTER * noise.sites**0.5 / on_vote) * (vote - QUANTILE)
    return update
