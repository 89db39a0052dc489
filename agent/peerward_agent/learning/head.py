"""The layers between a case's features and its classes."""

from collections import OrderedDict

import torch
from torch import Tensor, nn
from torch.nn import functional

from peerward_protocol.settings import HeadSettings

_NEW_SHARE = 0.03
"""What a batch counts for in the running statistics. The first counts for all."""


class RunningNorm(nn.BatchNorm1d):
    """Batch norm that goes by its running statistics in training too.

    A batch's own would centre each site on itself, and so train a model that nobody predicts with.
    """

    def forward(self, features: Tensor) -> Tensor:
        mean, variance = self.get_buffer("running_mean"), self.get_buffer("running_var")
        if self.training:
            with torch.no_grad():
                share = torch.where(mean.any(), _NEW_SHARE, 1.0)
                mean.lerp_(features.mean(0), share)
                variance.lerp_((features - mean).square().mean(0), share)
        return functional.batch_norm(features, mean, variance, self.weight, self.bias, eps=self.eps)


def make_head(settings: HeadSettings, width: int, classes: int) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    if settings.batch_norm != "none":
        kind = RunningNorm if settings.batch_norm == "running" else nn.BatchNorm1d
        layers["norm"] = kind(width)
    if settings.hidden:
        layers["hidden"], layers["activation"] = nn.Linear(width, settings.hidden), nn.ReLU()
        width = settings.hidden
    if settings.batch_norm == "both":
        layers["hidden_norm"] = nn.BatchNorm1d(width)
    layers["dropout"], layers["out"] = nn.Dropout(settings.dropout), nn.Linear(width, classes)
    return nn.Sequential(layers)


def scale(settings: HeadSettings, features: Tensor) -> Tensor:
    """By image: bounds taken over a data set would be two patients' values, shared with all."""
    features = features.float()
    if settings.scaling == "none":
        return features
    low, high = features.amin(1, keepdim=True), features.amax(1, keepdim=True)
    return (features - low) / (high - low).clamp(min=1e-12)
