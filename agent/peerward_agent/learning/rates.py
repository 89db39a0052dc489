"""How the plan's learning rate is spread over time and over the network.

A site takes a fraction of the steps that pooled training would, so each must count for more.
"""

import math
from collections import defaultdict
from typing import Any

from torch import nn

DECAY_SHARE = 0.8
EARLY_SHARE = 0.25
USUAL_WEIGHT = 0.06
MOST_BOOST = 4
_BETA_2 = 0.999


def rate_at(share_done: float) -> float:
    """The full rate, then straight down to nothing at the study's end."""
    return min(1.0, (1 - share_done) / DECAY_SHARE)


def rectification(step: int) -> float:
    """What turns Adam into RAdam (Liu et al. 2020), at this step of the whole study.

    PyTorch's own would count from one again each round, and so spend all of a small site's steps
    warming up. The term is undefined before the sixth step, which stands in for those.
    """
    step, limit = max(step, 6), 2 / (1 - _BETA_2) - 1
    length = limit - 2 * step * _BETA_2**step / (1 - _BETA_2**step)
    return math.sqrt((length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length))


def parameter_groups(module: nn.Module) -> list[dict[str, Any]]:
    """The optimiser's groups, each with the `boost` that its rate is multiplied by.

    The early layers have most to relearn, from photographs to radiographs. Adam's step does not
    grow with the weights, so where pretraining left theirs large, they would barely move.
    """
    parameters = list(module.parameters())
    early = EARLY_SHARE * sum(parameter.numel() for parameter in parameters)
    groups: defaultdict[int, list[nn.Parameter]] = defaultdict(list)
    for parameter in parameters:
        early -= parameter.numel()
        boost = 1
        if early >= 0 and parameter.ndim > 1:
            size = float(parameter.detach().norm().nan_to_num(posinf=0)) / parameter.numel() ** 0.5
            boost = min(MOST_BOOST, max(1, round(size / USUAL_WEIGHT)))
        groups[boost].append(parameter)
    return [{"params": group, "boost": boost} for boost, group in groups.items()]
