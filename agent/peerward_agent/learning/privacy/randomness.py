"""Draws from the operating system's cryptographic source. A seed would let a peer take them off."""

import secrets

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_BLOCK = 1 << 18


def uniform(count: int) -> NDArray[np.float64]:
    """Strictly between 0 and 1."""
    bits = np.frombuffer(secrets.token_bytes(8 * count), np.uint64) >> 12
    return (bits + 0.5) / 2**52


def noised(values: Tensor, deviation: float) -> Tensor:
    """Added in float64 and rounded to float32, which hides the gaps between possible draws."""
    flat = values.detach().to("cpu", torch.float32, copy=True).contiguous().view(-1)
    for block in flat.split(_BLOCK):
        normal = torch.special.ndtri(torch.from_numpy(uniform(len(block))))
        block.copy_(normal.mul_(deviation).add_(block))
    return flat.view(values.shape).to(values.device)
