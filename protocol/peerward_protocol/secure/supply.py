"""Gets a site its models where the deltas are masked: by unmasking a sum, else by fetching."""

from collections.abc import Sequence

from peerward_protocol.effects import Emit, Unmask
from peerward_protocol.events import MixFailed
from peerward_protocol.records import Derivation, Record, Update
from peerward_protocol.secure.tally import Sum
from peerward_protocol.study import Study
from peerward_protocol.supply import Supply, derivation_of
from peerward_protocol.transfer import Transfer
from peerward_protocol.values import BlobId, SiteId


class SecureSupply(Supply):
    def __init__(self, study: Study, transfer: Transfer, emit: Emit) -> None:
        super().__init__(study, transfer, emit)
        self.garbage: set[Derivation] = set()

    def has_model(self, model: BlobId, derivation: Derivation, holder: SiteId) -> bool:
        """A model is smaller than any masked delta, so it is rebuilt only if no peer has it."""
        if self.has_blob(model, self._study.plan.layout.dense_bytes, holder):
            return True
        updates = self._study.updates_of(derivation)
        if updates and self.is_lost(model) and self._may_give(updates, model):
            self.mix_of(updates)
        return False

    def has_sum(self, chosen: Sum) -> bool:
        """Whether all its masked deltas are here."""
        return all([*map(self.has_delta, chosen.updates)])

    def failed(self, failure: MixFailed) -> None:
        if failure.garbage and self.mixing:
            self.garbage.add(self.mixing)
            self.mixing = None
        else:
            super().failed(failure)

    def _order(self, updates: Sequence[Record[Update]]) -> Unmask | None:
        study, first, derivation = self._study, updates[0], derivation_of(updates)
        tally = study.tally(first.body.round)
        chosen = tally.sum_of(derivation, study.updates)
        if chosen is None or derivation in self.garbage:
            return None
        here = self.has_sum(chosen) & self.has_model(first.body.base, (), first.author)
        if not here or len(tally.released) < chosen.footing.threshold:
            return None
        points = tally.points(chosen)
        enough = all(len(each) == chosen.footing.threshold for each in points.values())
        return Unmask(study.id, chosen, points) if enough else None
