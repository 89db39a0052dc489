"""What a void round leaves behind, if shares of its sum are out.

A site that lies may know that sum all the same: it may have made the garbage, or voted both ways.
So whoever released shares signs only sums of the same sites, until the base moves on.
"""

from dataclasses import dataclass, field

from peerward_protocol.secure.tally import Sum
from peerward_protocol.study import Study
from peerward_protocol.values import BlobId, SiteId


@dataclass(frozen=True)
class Retry:
    sites: set[SiteId] = field(default_factory=set)
    """Of the earlier sum, less any that have left."""
    bound: set[SiteId] = field(default_factory=set)
    """The sites that released shares of it."""

    def allows(self, signer: SiteId, chosen: Sum) -> bool:
        return signer not in self.bound or chosen.partners.keys() == self.sites


def retry_of(study: Study, number: int, base: BlobId) -> Retry:
    """A later set of other sites frees the bound: so many signed it that too few had released."""
    retry = None
    earlier = sorted(n for n, tally in study.tallies.items() if n < number and tally.sets)
    for chosen in filter(None, map(study.certified, reversed(earlier))):
        sites = chosen.partners.keys() & study.trainers
        retry = retry or Retry(sites)
        if chosen.footing.base != base or sites != retry.sites or len(sites) < study.needed:
            break
        retry.bound.update(study.tally(chosen.round).released)
    return retry or Retry()
