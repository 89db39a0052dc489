"""Low-rank adapters (Hu et al. 2021): a frozen weight plus the product of two thin matrices."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from peerward_protocol.errors import InputError
from peerward_protocol.settings import ModelSettings

RANK = 8


class Adapter(nn.Module):
    """It changes the weight and not the output, as some networks read a layer's weight directly."""

    def __init__(self, rows: int, columns: int, rank: int) -> None:
        super().__init__()
        bound = columns**-0.5
        self.down = nn.Parameter(torch.empty(rank, columns).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(rows, rank))

    def forward(self, weight: Tensor) -> Tensor:
        return weight + (self.up @ self.down).view(weight.shape)


def add_adapters(backbone: nn.Module, settings: ModelSettings) -> None:
    """To each dense layer and convolution that is over twice the size of its adapter."""
    rank, added = settings.lora_rank or RANK, False
    for layer in list(backbone.modules()):
        if isinstance(layer, nn.Linear | nn.Conv2d):
            rows, columns = layer.weight.flatten(1).shape
            if 2 * rank * (rows + columns) < rows * columns:
                parametrize.register_parametrization(layer, "weight", Adapter(rows, columns, rank))
                added = True
    if not added:
        raise InputError(
            f"No layer of {settings.backbone} is large enough for adapters of rank {rank}."
            ' Lower model.lora_rank, or set model.train = "all".'
        )
