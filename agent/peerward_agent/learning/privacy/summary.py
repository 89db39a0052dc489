"""The one noised summary of a site's patients: its mix of classes, and its mean features.

It travels in the model's buffers, so that the mix of the first round makes it the study's.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from peerward_agent.files import replacing
from peerward_agent.learning.batches import Indices
from peerward_agent.learning.network import Network
from peerward_agent.learning.privacy.centring import Centring
from peerward_agent.learning.privacy.randomness import noised

CLASS_SHARE = 0.1
"""Of a patient's squared length, where there are features too."""
RAREST = 0.005

Rows = NDArray[np.float32]


def summed(parts: Sequence[tuple[Tensor, float]], patients: Sequence[Indices]) -> Tensor:
    """Of each patient's mean row, which is no longer than one if the parts' shares add up to it."""
    rows = torch.cat([math.sqrt(share) * part.nan_to_num(0, 0, 0) for part, share in parts], 1)
    weights = np.zeros(len(rows), np.float32)
    for cases in patients:
        weights[cases] = 1 / len(cases)
    return torch.from_numpy(weights) @ rows


def summarise(
    network: Network,
    targets: Rows,
    features: Rows | None,
    patients: Sequence[Indices],
    count: int,
    multiplier: float,
) -> None:
    """`count` is the published number of patients."""
    multi_label, centring = network.settings.multi_label, network.centring
    length = math.sqrt(targets.shape[1]) if multi_label else 1.0
    sides = np.concatenate([targets == 1, (targets == 0) & multi_label], 1, dtype=np.float32)
    parts = [(torch.from_numpy(sides) / length, 1.0)]
    if centring and features is not None:
        directions = Centring.directions(torch.from_numpy(features))
        parts = [(parts[0][0], CLASS_SHARE), (directions, 1 - CLASS_SHARE)]
    means = (noised(summed(parts, patients), multiplier) / count).split(
        [part.shape[1] for part, _ in parts]
    )
    classes, *centre = (mean / share**0.5 for mean, (_, share) in zip(means, parts, strict=True))
    network.class_mix.copy_((length * classes).view(2, -1).clamp(RAREST, 1))
    if centring and centre:
        centring.running_mean.copy_(centre[0] / centre[0].norm().clamp(min=1))


def keep(network: Network, file: Path) -> None:
    with replacing(file, private=True) as path, path.open("wb") as out:
        np.savez(out, *(buffer.cpu().numpy() for buffer in _buffers(network)))


def repeat(network: Network, file: Path) -> None:
    """After a round that had no sum. To say the very same again costs nothing."""
    with np.load(file) as saved:
        for buffer, values in zip(_buffers(network), saved.values(), strict=True):
            buffer.copy_(torch.from_numpy(values))


def _buffers(network: Network) -> list[Tensor]:
    return [network.class_mix, *([network.centring.running_mean] if network.centring else [])]


def adjustment(network: Network) -> Tensor:
    """For the loss, so that the model assumes equally common classes as every other does."""
    present, absent = network.class_mix.clamp(RAREST, 1).log().unbind()
    return present - absent if network.settings.multi_label else present
