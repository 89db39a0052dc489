"""What a void round leaves behind, if shares of its sum are out.

A site that lies may know that sum all the same: it may have made the garbage, or voted both ways.
So whoever released shares signs only sums of the same sites, until the base moves on. Its own
record binds it, whatever others have signed since and however few of those sites remain.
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

    def is_hopeless(self, study: Study) -> bool:
        """Too few of its sites remain for a sum, and too few others are free to sign another."""
        free = study.trainers - self.bound
        return bool(self.bound) and max(len(self.sites), len(free)) < study.needed


def retry_of(study: Study, me: SiteId, number: int, base: BlobId) -> Retry:
    """A later set of other sites frees the bound: so many signed it that too few had released."""
    retry = None
    for earlier in study.tallied(number - 1):
        tally = study.tallies[earlier]
        if own := tally.releases.get(me):
            summed, sites = own.base, study.trainers & set(own.sites)
        elif chosen := study.certified(earlier):
            summed, sites = chosen.footing.base, study.trainers & chosen.partners.keys()
        else:
            continue
        if summed != base:
            break
        retry = retry or Retry(sites)
        if sites != retry.sites:
            break
        retry.bound.update(tally.releases)
    return retry or Retry()
