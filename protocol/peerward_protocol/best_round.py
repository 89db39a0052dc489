"""Which round's model did best on the sites' validation patients. No test patient has a say."""

from collections.abc import Mapping
from statistics import median

from peerward_protocol.aggregates import ValidationSummary
from peerward_protocol.values import BlobId, SiteId, Value

Summaries = Mapping[SiteId, ValidationSummary]


class Best(Value):
    round: int
    model: BlobId


def improves(new: Summaries, old: Summaries) -> bool:
    """At the median site of those that scored both: by AUC, or by loss where no site has one."""
    pairs = [(new[site], old[site]) for site in new.keys() & old.keys()]
    gains = [a.auc - b.auc for a, b in pairs if a.auc is not None and b.auc is not None]
    gains = gains or [b.loss - a.loss for a, b in pairs]
    return median(gains) > 0 if gains else bool(new)
