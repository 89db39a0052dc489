"""Grad-CAM (Selvaraju et al. 2017) on a backbone's last maps."""

import math

import torch
from torch import Tensor, nn

from peerward_agent.learning.network import Network
from peerward_protocol.errors import InputError


def grad_cam(network: Network, image: Tensor, direction: Tensor) -> Tensor:
    """Only the pooling is differentiated, so it makes no difference whether the rest is frozen."""
    from captum.attr import LayerGradCam  # brings matplotlib, which rollout does not need

    with torch.no_grad():
        maps = network.backbone.forward_features(network.inputs(image))
    layer = _AsPicture(network)

    def score(maps: Tensor) -> Tensor:
        return network.pool(layer.undo(layer(maps), maps)) @ direction

    found = LayerGradCam(score, layer).attribute(maps.requires_grad_(), relu_attributions=True)
    values: Tensor = found[0, 0].detach()
    return values


class _AsPicture(nn.Module):
    """Channels, rows and columns, from a backbone that puts channels last or gives tokens."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self._name = network.settings.model.backbone
        self._channels_last = getattr(network.backbone, "output_fmt", "NCHW") == "NHWC"

    def forward(self, maps: Tensor) -> Tensor:
        if maps.ndim == 4:
            return maps.permute(0, 3, 1, 2) if self._channels_last else maps.clone()
        side = math.isqrt(maps.shape[1])
        if side**2 != maps.shape[1] or side == 1:
            raise InputError(
                f"{self._name} has neither a last feature map nor plain attention, so its"
                " predictions cannot be explained."
            )
        return maps.reshape(len(maps), side, side, -1).permute(0, 3, 1, 2)

    def undo(self, picture: Tensor, maps: Tensor) -> Tensor:
        if maps.ndim == 4 and not self._channels_last:
            return picture
        return picture.permute(0, 2, 3, 1).reshape(maps.shape)
