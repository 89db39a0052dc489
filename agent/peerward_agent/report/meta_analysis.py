"""The sites' AUCs as one: a random-effects summary on the logit scale."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from peerward_agent.report.bootstrap import Estimate
from peerward_agent.report.odds import expit, logit
from peerward_protocol.aggregates import Auc

_Z = 1.959964
_LEAST_VARIANCE = 1e-12
"""No real site has less, and a peer's figure must not overflow a weight."""


@dataclass(frozen=True)
class Pooled:
    sites: int
    auc: Estimate
    tau_squared: float
    i_squared: float
    new_site: tuple[float, float] | None
    """Where another site's AUC would lie, 95 times in 100. It needs three sites."""


def interval(auc: Auc) -> Estimate:
    scaled = _on_logit_scale(auc)
    return _estimate(scaled[0], _Z * math.sqrt(scaled[1])) if scaled else Estimate(auc.value)


def pool(aucs: Iterable[Auc]) -> Pooled | None:
    """DerSimonian and Laird, with Hartung and Knapp's interval, which suits few sites.

    An AUC with no variance, such as a perfect one, has no weight to give and is left out.
    """
    scaled = [one for one in map(_on_logit_scale, aucs) if one]
    if (sites := len(scaled)) < 2:
        return None
    from scipy.special import stdtrit

    values, variances = np.array(scaled).T
    weights = 1 / variances
    q = float(weights @ (values - np.average(values, weights=weights)) ** 2)
    spread = 2 * (weights[1:] @ weights.cumsum()[:-1]) / weights.sum()
    excess = max(q - (sites - 1), 0)
    tau_squared = float(excess / spread)
    weights = 1 / (variances + tau_squared)
    mean = float(np.average(values, weights=weights))
    variance = max(weights @ (values - mean) ** 2 / (sites - 1), 1) / weights.sum()
    new_site = None
    if sites > 2:
        reach = stdtrit(sites - 2, 0.975) * math.sqrt(variance + tau_squared)
        new_site = float(expit(mean - reach)), float(expit(mean + reach))
    auc = _estimate(mean, stdtrit(sites - 1, 0.975) * math.sqrt(variance))
    return Pooled(sites, auc, tau_squared, excess / q if excess else 0.0, new_site)


def _on_logit_scale(auc: Auc) -> tuple[float, float] | None:
    if (auc.variance or 0) < _LEAST_VARIANCE or not 1e-6 < auc.value < 1 - 1e-6:
        return None
    return float(logit(auc.value)), (auc.variance or 0) / (auc.value * (1 - auc.value)) ** 2


def _estimate(centre: float, reach: float) -> Estimate:
    return Estimate(*expit([centre, centre - reach, centre + reach]).tolist())
