"""Cases as tensors on the device, augmented there a batch at a time."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from peerward_agent.imaging.cases import Cases

Indices = NDArray[np.intp]

# Each as far as it goes either way. Nothing is mirrored: the heart is on the left.
SHIFT = 0.06
ZOOM = 0.1
TURN = 0.1
CONTRAST = 0.2

SLICES_A_PASS = 256


def load(cases: Cases, indices: Indices, device: torch.device) -> tuple[Tensor, NDArray[np.int64]]:
    """Grey images in [0, 1], and how many of them each case has."""
    pixels, slices = cases.pixels(indices.tolist())
    return to_device(pixels, device)[:, None] / 255, slices


def to_device(values: NDArray[np.generic], device: torch.device) -> Tensor:
    """From pinned memory where there is a GPU, so that the host need not wait for it."""
    tensor = torch.from_numpy(values)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def passes(cases: Cases, batch: Indices, thrift: int = 1, least: int = 1) -> list[Indices]:
    """The batch in parts that fit in memory, and `thrift` times as many if they did not.

    Only volumes need more than one otherwise. Batch norm needs two images in each and, in a head,
    which sees a volume as one row, two cases: that is what `least` is for.
    """
    slices = sum(cases[index].slices for index in batch.tolist())
    count = thrift * math.ceil(slices / max(len(batch), SLICES_A_PASS))
    return np.array_split(batch, max(1, min(len(batch) // least, slices // 2, count)))


def draw_variations(cases: int, rng: np.random.Generator) -> NDArray[np.float64]:
    """A column for each case, for `augment`."""
    return rng.uniform(-1, 1, (7, cases))


def augment(images: Tensor, slices: NDArray[np.int64], variations: NDArray[np.float64]) -> Tensor:
    """What positioning and exposure vary from exam to exam. A volume's slices move as one."""
    draws = variations.repeat(slices, axis=1)
    zoom, stretch, turn = np.exp(ZOOM * draws[0]), np.exp(ZOOM / 2 * draws[1]), TURN * draws[2]
    right, down = 2 * SHIFT * draws[3:5]
    cos, sin = zoom * np.cos(turn), zoom * np.sin(turn)
    gain = 1 + CONTRAST * draws[5]
    offset = (1 - gain + CONTRAST * draws[6]) / 2
    table = np.stack([cos * stretch, -sin, right, sin, cos / stretch, down, gain, offset], axis=1)
    drawn = to_device(table.astype(np.float32), images.device)
    grid = functional.affine_grid(drawn[:, :6].view(-1, 2, 3), list(images.shape), False)
    # Clamping the grid repeats the border, which MPS has no padding mode for.
    edge = 1 - 1 / images.shape[-1]
    moved = functional.grid_sample(images, grid.clamp_(-edge, edge), align_corners=False)
    return moved * drawn[:, 6].view(-1, 1, 1, 1) + drawn[:, 7].view(-1, 1, 1, 1)
