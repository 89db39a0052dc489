"""Gets a site the models and deltas that its rounds need: by mixing, else by fetching.

Each question is answered from what is held now. A "no" also notes what is missing, so asking
again after every event is all that it takes to make progress.
"""

from collections.abc import Sequence

from peerward_protocol.effects import Emit, Mix, Unmask
from peerward_protocol.events import Mixed, MixFailed
from peerward_protocol.records import Derivation, Record, Update
from peerward_protocol.study import Study
from peerward_protocol.transfer import Transfer, Wanted
from peerward_protocol.values import BlobId, SiteId

KEPT_ROUNDS = 3
RETRY_AFTER = 15.0


class Supply:
    def __init__(self, study: Study, transfer: Transfer, emit: Emit) -> None:
        self.wanted: dict[BlobId, Wanted] = {}
        self.consulted: set[BlobId] = set()
        """What has been asked for or mixed since `begin`, held or not."""
        self.trouble: str | None = None
        self.mixing: Derivation | None = None
        self._study = study
        self._transfer = transfer
        self._held = transfer.held
        self._emit = emit
        self._mixes: dict[Derivation, Mixed] = {}
        self._now = self._retry_at = 0.0

    def begin(self, now: float) -> None:
        self._now = now
        self.wanted, self.consulted = {}, set()

    def has_blob(self, blob: BlobId, size: int, holder: SiteId) -> bool:
        """Of two sizes the larger counts, so that a false one cannot cut a true blob short."""
        self.consulted.add(blob)
        if blob in self._held:
            return True
        if blob not in self.wanted or size > self.wanted[blob].size:
            self.wanted[blob] = Wanted(size, holder)
        return False

    def has_model(self, model: BlobId, derivation: Derivation, holder: SiteId) -> bool:
        """Rebuilt if it is one step from the bases held here, since deltas are far smaller."""
        self.consulted.add(model)
        if model in self._held:
            return True
        updates, size = self._study.updates_of(derivation), self._study.plan.layout.dense_bytes
        if not updates or not self._may_give(updates, model):
            return self.has_blob(model, size, holder)
        if any(u.body.base not in self._held or self._out_of_reach(u) for u in updates):
            self.has_blob(model, size, holder)
            if not self.is_lost(model):
                return False
        parts = [self.has_blob(u.body.base, size, u.author) & self.has_delta(u) for u in updates]
        return all(parts) and self.mix_of(updates) is not None

    def has_update(self, record: Record[Update]) -> bool:
        delta = self.has_delta(record)
        return self.has_model(record.body.base, record.body.derivation, record.author) and delta

    def has_delta(self, record: Record[Update]) -> bool:
        return self.has_blob(record.body.delta.id, record.body.delta.size, record.author)

    def holds(self, record: Record[Update]) -> bool:
        """Like `has_update`, but asks for nothing."""
        return self.holds_all(record.body.base, record.body.delta.id)

    def holds_all(self, *blobs: BlobId) -> bool:
        return self._held.issuperset(blobs)

    def arriving(self, record: Record[Update]) -> bool:
        return any(map(self._transfer.arriving, (record.body.base, record.body.delta.id)))

    def is_lost(self, blob: BlobId) -> bool:
        return self._transfer.is_lost(blob)

    def despairs_of(self, record: Record[Update]) -> bool:
        return self.is_lost(record.body.base) or self.is_lost(record.body.delta.id)

    def clipped(self, derivation: Derivation) -> frozenset[SiteId]:
        return self._mixes[derivation].clipped if derivation in self._mixes else frozenset()

    def mix_of(self, updates: Sequence[Record[Update]]) -> BlobId | None:
        derivation = derivation_of(updates)
        if (mixed := self._mixes.get(derivation)) and mixed.model in self._held:
            return mixed.model
        if self.mixing is None and self._now >= self._retry_at and (order := self._order(updates)):
            self.mixing = derivation
            self._emit(order)
        return None

    def mixed(self, event: Mixed) -> None:
        assert self.mixing is not None
        self._mixes[self.mixing] = event
        self.consulted.add(event.model)
        self.mixing = self.trouble = None

    def failed(self, failure: MixFailed) -> None:
        self.mixing = None
        if failure.update is not None:
            self._study.faults[failure.update] = "malformed"
        elif failure.reason:
            self.trouble, self._retry_at = failure.reason, self._now + RETRY_AFTER

    def _order(self, updates: Sequence[Record[Update]]) -> Mix | Unmask | None:
        return Mix(self._study.id, tuple(updates))

    def _out_of_reach(self, record: Record[Update]) -> bool:
        """After rounds of abstentions, a base can be older than the deltas that sites keep."""
        delta, pruned = record.body.delta.id, self._study.newest_round - KEPT_ROUNDS
        return self.is_lost(delta) or (delta not in self._held and record.body.round <= pruned)

    def _may_give(self, updates: Sequence[Record[Update]], model: BlobId) -> bool:
        """A derivation is a peer's word, and may be false."""
        known = self._mixes.get(derivation_of(updates))
        return (
            (known is None or known.model == model)
            and len({update.author for update in updates}) == len(updates)
            and all(self._study.faults.get(update.id) != "malformed" for update in updates)
        )


def derivation_of(updates: Sequence[Record[Update]]) -> Derivation:
    return tuple(sorted(update.id for update in updates))
