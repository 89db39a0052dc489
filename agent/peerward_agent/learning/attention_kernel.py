"""Whether a transformer's attention runs as one fused kernel, which is timm's default."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import torch
from torch import Tensor, nn

LARGEST_UNFUSED = 320
"""In pixels. Unfused attention needs memory in proportion to the fourth power of the side."""


@contextmanager
def unfused(backbone: nn.Module) -> Iterator[None]:
    with ExitStack() as undo:
        for layer in backbone.modules():
            if vars(layer).get("fused_attn"):
                vars(layer)["fused_attn"] = False
                undo.callback(setattr, layer, "fused_attn", True)
        yield


def quickest(backbone: nn.Module, images: Tensor) -> AbstractContextManager[None]:
    """In 16 bits on a processor without AMX, the fused kernel is the slower one."""
    slow = images.is_cpu and torch.is_autocast_enabled("cpu")
    if slow and images.shape[-1] <= LARGEST_UNFUSED and not torch.cpu._is_amx_tile_supported():
        return unfused(backbone)
    return nullcontext()
