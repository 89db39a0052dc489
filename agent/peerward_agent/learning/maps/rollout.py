"""Attention rollout (Abnar and Zuidema 2020), with gradients to trace the paths to the output.

Plain rollout multiplies the blocks' attention, so it is the same for every class and, in a frozen
backbone, for every study. A link's gradient instead follows its effect through the later blocks to
one class's score (after Chefer et al. 2021). A patch's value is the sum over all links to it.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from timm.models.beit import Beit
from timm.models.eva import Eva
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor
from torch.nn import functional

from peerward_agent.learning.attention_kernel import unfused
from peerward_agent.learning.network import Network

_FINE_GRID = 12
"""From this many patches across, a lone bright one is a side marker, or one of the empty patches
where a transformer parks its attention, and would drown the findings."""
_BLUR = 0.7
_AGAINST = 0.25
"""What a link that speaks against the class counts for in a network fine-tuned whole, where such
links to a finding cancel those for it. Elsewhere they are needed to quieten bright things."""


def can_roll_out(backbone: Any) -> bool:
    """Whether every block attends over the same tokens, and shows its weights."""
    return isinstance(backbone, VisionTransformer | Beit | Eva) and all(
        hasattr(getattr(block, "attn", None), "fused_attn") for block in backbone.blocks
    )


def rollout(network: Network, image: Tensor, direction: Tensor) -> Tensor:
    with _watching(network.backbone) as weights:
        # Through the image, since a frozen backbone has nothing else that needs a gradient.
        score = network.image_features(image.clone().requires_grad_())[0] @ direction
    model = network.settings.model
    against = _AGAINST if model.pretrained and model.train == "all" else 1.0
    received = torch.zeros_like(weights[0][0, 0, 0])
    for weight, gradient in zip(weights, torch.autograd.grad(score, weights), strict=True):
        # A token's attention adds up to one, so a link helps only if it beats that token's others.
        gain = gradient - (weight * gradient).sum(-1, keepdim=True)
        received += functional.leaky_relu((weight * gain).detach(), against).sum((0, 1, 2))
    patches = received[network.backbone.num_prefix_tokens :].cpu().numpy()
    grid = patches.reshape(network.backbone.patch_embed.grid_size)
    if len(grid) >= _FINE_GRID:
        grid = ndimage.gaussian_filter(ndimage.median_filter(grid, 3, mode="mirror"), _BLUR)
    # Every patch gets something, and those lone ones shift all the others.
    return torch.from_numpy(grid - np.median(grid)).relu()


@contextmanager
def _watching(backbone: Any) -> Iterator[list[Tensor]]:
    """Each block's attention weights. The fused kernel never makes them."""
    weights: list[Tensor] = []
    with unfused(backbone), ExitStack() as undo:
        for layer in (block.attn for block in backbone.blocks):
            hook = layer.attn_drop.register_forward_hook(lambda _, __, out: weights.append(out))
            undo.callback(hook.remove)
        yield weights
