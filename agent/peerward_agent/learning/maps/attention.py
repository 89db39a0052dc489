"""Where in a case a network found its evidence for a class."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from torch import Tensor

from peerward_agent.imaging.cases import Cases
from peerward_agent.learning import batches
from peerward_agent.learning.features import Features
from peerward_agent.learning.hardware import Hardware
from peerward_agent.learning.maps.grad_cam import grad_cam
from peerward_agent.learning.maps.layer_cam import finer_stage, layer_cam
from peerward_agent.learning.maps.rollout import can_roll_out, rollout
from peerward_agent.learning.network import Network

Method = Literal["attention rollout", "Grad-CAM", "LayerCAM"]
SLICES_SHOWN = 4
_SLICES_A_PASS = 16


@dataclass(frozen=True)
class SliceAttention:
    index: int
    """Among the slices that the model sees of the case."""
    values: NDArray[np.float32]
    """One for each cell of the network's grid. The highest of the case is 1, unless all are 0."""
    cell: float
    """A cell's side, as a share of the image's. A grid need not end where the image does."""

    def stretched(self, height: int, width: int) -> NDArray[np.float32]:
        """At each pixel of an image of this size. Cubic, so that a peak can lie between cells."""
        count = len(self.values)
        knots = np.arange(-2, count + 2)
        spline = CubicSpline(knots, np.eye(count)[knots.clip(0, count - 1)])
        down, across = (
            spline((np.arange(pixels) + 0.5) / pixels / self.cell - 0.5).astype(np.float32)
            for pixels in (height, width)
        )
        heat: NDArray[np.float32] = np.maximum(down @ self.values @ across.T, 0)
        heat /= max(1, heat.max())
        return heat


@dataclass(frozen=True)
class Attention:
    label: int
    method: Method
    slices: list[SliceAttention]
    """Those that weighed most, in that order."""


def attention(
    network: Network,
    cases: Cases,
    index: int,
    device: torch.device,
    label: int | None = None,
    most: int = SLICES_SHOWN,
) -> Attention:
    """For the likeliest class, unless `label` names another. In float32, for the gradients' sake.

    A case's features are the mean of its slices', so one direction in feature space raises the
    class's score for all of them. Each slice is weighed, and then explained, along it.
    """
    network.module.eval()
    images, _ = batches.load(cases, np.array([index]), device)
    features = _slice_features(network, cases.select([index]), images)
    mean = features.mean(0).requires_grad_()
    logits = network.classify(mean[None])[0]
    label = int(logits.argmax()) if label is None else label
    (direction,) = torch.autograd.grad(_log_odds(logits, label, network.settings.multi_label), mean)
    weights = (features - mean.detach()) @ direction
    chosen = weights.argsort(descending=True, stable=True)[:most].tolist()
    method, explain = _method(network)
    maps = torch.stack([explain(network, images[i : i + 1], direction) for i in chosen])
    maps = (maps / maps.max().clamp(min=torch.finfo(maps.dtype).tiny)).cpu()
    cell = _stride(network, cases.image_size / maps.shape[-1]) / cases.image_size
    shown = zip(chosen, maps, strict=True)
    return Attention(label, method, [SliceAttention(i, map_.numpy(), cell) for i, map_ in shown])


@torch.no_grad()
def _slice_features(network: Network, case: Cases, images: Tensor) -> Tensor:
    """A lone slice's are its case's, which a prediction has often left in the cache."""
    if len(images) > 1:
        return torch.cat([network.image_features(part) for part in images.split(_SLICES_A_PASS)])
    features = Features(network, case, Hardware(images.device, torch.float32))
    list(features.compute())
    return batches.to_device(features.values, images.device)


def _method(network: Network) -> tuple[Method, Callable[[Network, Tensor, Tensor], Tensor]]:
    if can_roll_out(network.backbone):
        return "attention rollout", rollout
    if stage := finer_stage(network.backbone, network.settings.model.image_size):
        return "LayerCAM", partial(layer_cam, stage)
    return "Grad-CAM", grad_cam


def _stride(network: Network, roughly: float) -> int:
    """Pixels from cell to cell: a patch, or else as many halvings as the network has."""
    if can_roll_out(network.backbone):
        return int(network.backbone.patch_embed.feat_ratio())
    return 1 << round(math.log2(roughly))


def _log_odds(logits: Tensor, label: int, multi_label: bool) -> Tensor:
    """Where classes exclude each other, a logit alone also holds what they all have in common."""
    if multi_label:
        return logits[label]
    return logits[label] - torch.cat([logits[:label], logits[label + 1 :]]).logsumexp(0)
