"""LayerCAM (Jiang et al. 2021): Grad-CAM with a weight for each place, which suits earlier maps.

For networks whose last maps are too coarse to point at anything: at 128 pixels a ResNet's are
four cells across, and each of them sees the whole chest.
"""

from typing import Any

import torch
from scipy import ndimage
from timm.models.levit import Levit
from torch import Tensor

from peerward_agent.learning.network import Network

_ENOUGH_FOR_GRAD_CAM = 7
_CELLS = 12
_BLUR = 1.2
"""In cells. The strides above a layer print a chequered pattern on its gradients."""


def finer_stage(backbone: Any, size: int) -> str | None:
    """The deepest stage with enough cells, if Grad-CAM would have too few."""
    stages = getattr(backbone, "feature_info", None)
    channels_first = getattr(backbone, "output_fmt", "NCHW") == "NCHW"
    if not isinstance(stages, list) or not channels_first or isinstance(backbone, Levit):
        return None
    if size / stages[-1]["reduction"] >= _ENOUGH_FOR_GRAD_CAM:
        return None
    fine = [stage["module"] for stage in stages if size / stage["reduction"] >= _CELLS]
    return fine[-1] if fine else None


def layer_cam(stage: str, network: Network, image: Tensor, direction: Tensor) -> Tensor:
    made: list[Tensor] = []
    layer = network.module.get_submodule(stage)
    with layer.register_forward_hook(lambda _, __, maps: made.append(maps)):
        score = network.image_features(image.clone().requires_grad_())[0] @ direction
    (gradient,) = torch.autograd.grad(score, made[-1])
    values = (gradient.relu() * made[-1].detach())[0].sum(0).cpu()
    smooth = torch.from_numpy(ndimage.gaussian_filter(values.numpy(), _BLUR))
    # Counting only what raises the score gives every place something.
    return (smooth - smooth.median()).relu()
