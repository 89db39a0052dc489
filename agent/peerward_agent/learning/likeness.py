"""Whether an image is of the kind that a model was trained on.

It goes by a few traits of texture that vary little between hospitals or with disease, and much
between a radiograph, a CT slice and a photograph. A model carries only their mean and spread over
many patients, coarsely rounded: no picture, no extreme value, and nothing of any one patient.
"""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torchvision.transforms.functional import center_crop, resize

from peerward_agent.imaging.cases import Case, Cases

TRAITS = 6
LIMIT = 2.0
"""The distance above which an image is unlike the training images."""

_SIDE = 64
_MOST_PATIENTS = 256
_ROUNDING = 0.05
_LEAST_SPREAD = 0.15
"""What another hospital's scanner may change, however alike the training images were."""


def profile(cases: Cases) -> Tensor:
    """Each trait's mean and mean square: averaging those over sites gives the study's own.

    The same cases are drawn each round, or peers could average the rounding away.
    """
    order = np.random.default_rng(0).permutation(len(cases)).tolist()
    one_each = {cases[index].patient: index for index in order}
    chosen = cases.select(list(one_each.values())[:_MOST_PATIENTS])
    return _profile(tuple(chosen), cases.image_size)


@lru_cache(maxsize=1)  # it would take as long as a round of training a head
def _profile(chosen: tuple[Case, ...], size: int) -> Tensor:
    cases = Cases(chosen, (), size)
    drawn = torch.stack([_traits(cases, index) for index in range(len(cases))])
    moments = torch.stack([drawn.mean(0), drawn.std(0, correction=0)])
    mean, spread = (moments / _ROUNDING).round() * _ROUNDING
    return torch.stack([mean, mean**2 + spread**2])


def distances(usual: Tensor, cases: Cases) -> NDArray[np.float32]:
    """In spreads, as a root mean square over the traits. Zero for a model not yet trained."""
    found = np.zeros(len(cases), np.float32)
    if usual.any():
        mean, square = usual.cpu()
        variance = (square - mean**2).clamp(min=0) + _LEAST_SPREAD**2
        for index in range(len(cases)):
            found[index] = ((_traits(cases, index) - mean) ** 2 / variance).mean().sqrt()
    return found


def _traits(cases: Cases, index: int) -> Tensor:
    """None depends on brightness or contrast. A volume's are the mean of its slices'."""
    images = torch.from_numpy(cases.pixels([index])[0])[:, None].float()
    fine = resize(images, [_SIDE, _SIDE], antialias=True)
    fine = (fine - fine.mean((2, 3), keepdim=True)) / (fine.std((2, 3), keepdim=True) + 1)
    # The border is left out: it holds collimation, markers and the couch.
    middle = center_crop(fine, [_SIDE * 3 // 4])
    strength, sparseness, _ = _edges(middle)
    _, _, direction = _edges(functional.avg_pool2d(middle, 2))
    _, coarse_sparseness, coarse_direction = _edges(functional.avg_pool2d(middle, 4))
    outline = functional.avg_pool2d(fine, 8)
    symmetry = _mean(outline * outline.flip(3)) / (_mean(outline**2) + 1e-3)
    traits = strength, sparseness, direction, coarse_sparseness, coarse_direction, symmetry
    return torch.stack(traits).mean(1)


def _edges(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """As logarithms: how strong, how few and far between, and how much more level than upright."""
    down, across = images.diff(dim=2)[..., 1:].abs(), images.diff(dim=3)[:, :, 1:].abs()
    size, faint = torch.hypot(down, across), 0.01
    strength = (_mean(size**2).sqrt() + faint).log()
    sparseness = strength - (size.flatten(1).median(1).values + faint).log()
    return strength, sparseness, ((_mean(down) + faint) / (_mean(across) + faint)).log()


def _mean(images: Tensor) -> Tensor:
    return images.mean((1, 2, 3))
