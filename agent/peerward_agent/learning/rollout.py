"""Attention rollout (Abnar and Zuidema 2020), weighted by gradients (Chefer et al. 2021).

Attention alone is the same for every class and, in a frozen backbone, for every study. Weighting
each link by how much it raises the class's score leaves the attention that the head made use of.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from timm.models.beit import Beit
from timm.models.eva import Eva
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor

from peerward_agent.learning.network import Network


def can_roll_out(backbone: Any) -> bool:
    """Whether every block attends over the same tokens, and shows its weights."""
    return isinstance(backbone, VisionTransformer | Beit | Eva) and all(
        hasattr(getattr(block, "attn", None), "fused_attn") for block in backbone.blocks
    )


def rollout(network: Network, image: Tensor, direction: Tensor) -> Tensor:
    with _watching(network.backbone) as weights:
        # Through the image, since a frozen backbone has nothing else that needs a gradient.
        score = network.image_features(image.clone().requires_grad_())[0] @ direction
    gradients = torch.autograd.grad(score, weights)
    # Every token starts equal: the gradients already hold how much each one counts.
    passed = torch.zeros_like(weights[0][0, 0, 0])
    for weight, gradient in zip(weights[::-1], gradients[::-1], strict=True):
        # A token's attention adds up to one, so a link helps only if it beats that token's others.
        gain = gradient - (weight * gradient).sum(-1, keepdim=True)
        passed += (1 + passed) @ (weight * gain)[0].detach().mean(0).clamp(min=0)
    patches = passed[network.backbone.num_prefix_tokens :]
    return patches.view(network.backbone.patch_embed.grid_size)


@contextmanager
def _watching(backbone: Any) -> Iterator[list[Tensor]]:
    """Each block's attention weights. The fused kernel is faster, but never makes them."""
    weights: list[Tensor] = []
    with ExitStack() as undo:
        for layer in (block.attn for block in backbone.blocks):
            undo.callback(setattr, layer, "fused_attn", layer.fused_attn)
            layer.fused_attn = False
            hook = layer.attn_drop.register_forward_hook(lambda _, __, out: weights.append(out))
            undo.callback(hook.remove)
        yield weights
