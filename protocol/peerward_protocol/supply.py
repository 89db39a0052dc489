"""Gets a site the models and deltas that its rounds need: by mixing, else by fetching.

Each question is answered from what is held now. A "no" also notes what is missing, so asking
again after every event is all that it takes to make progress.
"""

from collections.abc import Sequence

from peerward_protocol.effects import Emit, Mix
from peerward_protocol.events import MixFailed
from peerward_protocol.records import Derivation, Record, Update
from peerward_protocol.study import Study
from peerward_protocol.transfer import Wanted
from peerward_protocol.values import BlobId, RecordId, SiteId

RETRY_AFTER = 15.0


class Supply:
    def __init__(self, study: Study, held: set[BlobId], emit: Emit) -> None:
        self.wanted: dict[BlobId, Wanted] = {}
        self.refused: set[RecordId] = set()
        """Updates that turned out to be malformed. Every site finds the same."""
        self.trouble: str | None = None
        self.mixing: Derivation | None = None
        self._study = study
        self._held = held
        self._emit = emit
        self._mixes: dict[Derivation, BlobId] = {}
        self._now = self._retry_at = 0.0

    def begin(self, now: float) -> None:
        self._now = now
        self.wanted = {}

    def has_blob(self, blob: BlobId, size: int, holder: SiteId) -> bool:
        if blob not in self._held:
            self.wanted.setdefault(blob, Wanted(size, holder))
        return blob in self._held

    def has_model(self, model: BlobId, derivation: Derivation, holder: SiteId) -> bool:
        """Rebuilt if it is one step from the bases held here, since deltas are far smaller."""
        if model in self._held:
            return True
        updates = self._study.updates_of(derivation)
        if (
            updates
            and self._mixes.get(derivation_of(updates), model) == model
            and all(u.body.base in self._held and u.id not in self.refused for u in updates)
        ):
            deltas = [self._has_delta(update) for update in updates]
            return all(deltas) and self.mix_of(updates) is not None
        return self.has_blob(model, self._study.plan.layout.dense_bytes, holder)

    def has_update(self, record: Record[Update]) -> bool:
        delta = self._has_delta(record)
        return self.has_model(record.body.base, record.body.derivation, record.author) and delta

    def holds(self, record: Record[Update]) -> bool:
        """Like `has_update`, but asks for nothing."""
        return self.holds_all(record.body.base, record.body.delta.id)

    def holds_all(self, *blobs: BlobId) -> bool:
        return self._held.issuperset(blobs)

    def mix_of(self, updates: Sequence[Record[Update]]) -> BlobId | None:
        derivation = derivation_of(updates)
        if (model := self._mixes.get(derivation)) in self._held:
            return model
        if self.mixing is None and self._now >= self._retry_at:
            self.mixing = derivation
            self._emit(Mix(self._study.id, tuple(updates)))
        return None

    def mixed(self, model: BlobId) -> None:
        assert self.mixing is not None
        self._mixes[self.mixing] = model
        self.mixing = self.trouble = None

    def failed(self, failure: MixFailed) -> None:
        self.mixing = None
        if failure.update is not None:
            self.refused.add(failure.update)
        else:
            self.trouble, self._retry_at = failure.reason, self._now + RETRY_AFTER

    def _has_delta(self, record: Record[Update]) -> bool:
        return self.has_blob(record.body.delta.id, record.body.delta.size, record.author)


def derivation_of(updates: Sequence[Record[Update]]) -> Derivation:
    return tuple(sorted(update.id for update in updates))
