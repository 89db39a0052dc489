"""What stands in for batch norm on a private network's features."""

import math

from torch import Tensor, nn, zeros


class Centring(nn.Module):
    """Scales each case's features to a known length, and takes away a mean that is given to it.

    Chest images have most of their features in common. Left in, that part would use up the bound
    on each patient's gradient, and what tells patients apart would drown in the noise.
    """

    running_mean: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("running_mean", zeros(width))

    def forward(self, features: Tensor) -> Tensor:
        return (self.directions(features) - self.running_mean) * math.sqrt(len(self.running_mean))

    @staticmethod
    def directions(features: Tensor) -> Tensor:
        return nn.functional.normalize(features, dim=1)
