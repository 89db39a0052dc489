"""How the plan's learning rate is spread over time and over the network.

A site takes a fraction of the steps that pooled training would, so each must count for more.
"""

from collections import defaultdict
from typing import Any

from torch import nn

DECAY_SHARE = 0.8
EARLY_SHARE = 0.25
USUAL_WEIGHT = 0.06
MOST_BOOST = 4


def rate_at(share_done: float) -> float:
    """The full rate, then straight down to nothing at the study's end."""
    return min(1.0, (1 - share_done) / DECAY_SHARE)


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
            size = float(parameter.detach().square().mean().sqrt().nan_to_num(posinf=0))
            boost = min(MOST_BOOST, max(1, round(size / USUAL_WEIGHT)))
        groups[boost].append(parameter)
    return [{"params": group, "boost": boost} for boost, group in groups.items()]
