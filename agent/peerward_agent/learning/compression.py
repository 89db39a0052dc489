"""Choosing what of a delta travels. It reads every value, so it runs where the delta is."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from peerward_agent.learning.hardware import find_hardware
from peerward_protocol import codecs
from peerward_protocol.deltas import Positions, Vector
from peerward_protocol.low_rank import Factor, Matrix, Product
from peerward_protocol.plan import Layout
from peerward_protocol.settings import StudySettings

Compress = Callable[[Layout, Tensor], tuple[bytes, Vector]]
"""From a delta, which it uses up, to its encoding and what that left out."""

STEPS_A_DEVIATION = 2
"""Rounding a factor so finely takes about three bits a value, and loses about 4% of the change."""
CPU_BLOCK = 1 << 18


def compression_of(settings: StudySettings) -> Compress | None:
    """A head and adapters are small, and learn badly from a hundredth of their changes.

    Gentle steps move all weights nearly alike, so there the largest few say little.
    """
    whole = settings.exchange.compression == "none" or settings.privacy.secure_aggregation
    if whole or settings.model.train != "all":
        return None
    return low_rank if settings.training.gentle else sparse


def sparse(layout: Layout, delta: Tensor) -> tuple[bytes, Vector]:
    among, residual = _largest(delta, layout), delta.cpu().numpy()
    return codecs.encode_sparse(layout, residual, among), residual


def low_rank(layout: Layout, delta: Tensor) -> tuple[bytes, Vector]:
    delta = delta.cpu() if delta.is_mps else delta  # which lacks the decompositions
    products = [_take_product(matrix, delta) for matrix in codecs.matrices(layout)]
    residual = delta.cpu().numpy()
    return codecs.encode_low_rank(layout, residual, products), residual


def _largest(delta: Tensor, layout: Layout) -> Positions:
    """A few more than can travel. A sample gives a floor for them, which is far quicker."""
    stride = 101 if len(delta) > 1 << 20 else 1
    sample, whole = delta[::stride].abs(), codecs.whole_positions(layout)
    sample[torch.from_numpy(whole[whole % stride == 0] // stride)] = 0
    passing = min(len(sample), int(1.1 * codecs.affordable(layout) / stride) + 1)
    floor = sample.topk(passing, sorted=False).values.min().clamp(min=torch.finfo().tiny)
    size = CPU_BLOCK if delta.is_cpu else len(delta)
    found = [
        (delta[start : start + size].abs() >= floor).nonzero()[:, 0] + start
        for start in range(0, len(delta), size)
    ]
    return torch.cat(found).cpu().numpy()


def _take_product(matrix: Matrix, delta: Tensor) -> Product:
    change = delta[matrix.span].view(matrix.rows, matrix.columns)
    # Only a processor needs the speed of 16 bits, and only there do the decompositions allow them.
    rough = change.is_cpu and find_hardware().precision == torch.bfloat16
    with torch.autocast("cpu", enabled=rough):
        parts = torch.svd_lowrank(change.bfloat16() if rough else change, matrix.rank, niter=1)
    left, strength, right = (part.float() for part in parts)
    left, left_step = _rounded(left * strength.sqrt())
    right, right_step = _rounded(right * strength.sqrt())
    scale = np.float32(left_step * right_step)
    change.addmm_(left, right.T, alpha=-float(scale))
    return Product(matrix, _small(left.T), _small(right.T), scale)


def _rounded(factor: Tensor) -> tuple[Tensor, float]:
    """Whole numbers, and the step that they count."""
    fine = factor.square().mean().sqrt() / STEPS_A_DEVIATION
    step = float(torch.maximum(fine, factor.abs().max() / 127)) or 1.0
    return (factor / step).round_(), step


def _small(factor: Tensor) -> Factor:
    return factor.to(torch.int8).cpu().numpy()
