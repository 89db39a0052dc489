"""Pulls one study's blobs, chunk by chunk, from whichever site has them, and serves its own."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from peerward_protocol.allowance import Allowance
from peerward_protocol.effects import Complain, Emit, Send, SendChunk, StoreChunk
from peerward_protocol.errors import PeerError
from peerward_protocol.messages import CHUNK, Chunk, Lack, Want
from peerward_protocol.values import BlobId, SiteId, StudyId

WINDOW = 4 * CHUNK
STALLED_AFTER = 20.0
LOST_AFTER = 60.0
ANSWERED_WITHIN = 1.0


@dataclass(frozen=True)
class Wanted:
    size: int
    """At most. A chunk that is not full ends the blob, and its hash then tells."""
    holder: SiteId
    """The site most likely to have it."""


@dataclass
class _Fetch:
    size: int
    received: int = 0
    asked: int = 0
    asked_at: float = 0.0
    source: SiteId | None = None
    progressed: float = 0.0
    patience: float = STALLED_AFTER
    sealing: bool = False
    spoilt: bool = False
    arrived_at: float = -math.inf
    refused_since: float = math.inf
    """When every peer had first been asked in vain, with nothing received since."""
    tried: set[SiteId] = field(default_factory=set)


class Transfer:
    """A peer serves one blob at a time, a window ahead, which bounds memory at both ends."""

    def __init__(
        self,
        study: StudyId,
        held: set[BlobId],
        partial: Mapping[BlobId, int],
        line: Allowance,
        emit: Emit,
    ) -> None:
        self.held = held
        self._study = study
        self._line = line
        self._emit = emit
        self._partial = dict(partial)
        self._fetches: dict[BlobId, _Fetch] = {}
        self._now = 0.0

    def pursue(self, wanted: Mapping[BlobId, Wanted], peers: Sequence[SiteId]) -> None:
        """Fetch these blobs from these linked peers, and stop fetching any others."""
        for blob, fetch in self._fetches.items():
            if blob not in wanted or fetch.source not in peers:
                fetch.source = None
        busy = {fetch.source for fetch in self._fetches.values()}
        for blob, want in wanted.items():
            if blob not in self._fetches:
                resumed = min(self._partial.pop(blob, 0), want.size - 1) // CHUNK * CHUNK
                self._fetches[blob] = _Fetch(want.size, received=resumed)
            fetch = self._fetches[blob]
            fetch.size = max(fetch.size, want.size)
            if fetch.source is None and not fetch.sealing:
                if want.holder in peers and want.holder not in fetch.tried:
                    choices = [want.holder]
                else:
                    choices = [peer for peer in peers if peer not in fetch.tried]
                if source := next((peer for peer in choices if peer not in busy), None):
                    busy.add(source)
                    fetch.source, fetch.asked, fetch.progressed = source, fetch.received, self._now
            if fetch.source is not None:
                self._ask(blob, fetch, fetch.source)

    def tick(self, now: float, peers: Sequence[SiteId]) -> None:
        self._now = now
        for fetch in self._fetches.values():
            if not peers:
                fetch.refused_since = math.inf
            elif fetch.source is None and fetch.tried.issuperset(peers) and not fetch.sealing:
                fetch.tried.clear()
                fetch.refused_since = min(fetch.refused_since, now)
            elif fetch.asked == fetch.received:  # the cap holds it back, and not the peer
                fetch.progressed = now
            elif fetch.source is not None and now - fetch.progressed > fetch.patience:
                # On a very slow link a chunk may just be late, and asking again makes it worse.
                fetch.patience = min(2 * fetch.patience, 16 * STALLED_AFTER)
                self._pass_over(fetch)

    def arriving(self, blob: BlobId) -> bool:
        fetch = self._fetches.get(blob)
        return fetch is not None and self._now - fetch.arrived_at < STALLED_AFTER

    def is_lost(self, blob: BlobId) -> bool:
        """No peer in reach has had it for a while. It is still asked for."""
        fetch = self._fetches.get(blob)
        return fetch is not None and self._now - fetch.refused_since > LOST_AFTER

    def remind(self, peer: SiteId, heard_until: float) -> None:
        """The peer has had all that was sent until then, so what it has not answered was lost."""
        for blob, fetch in self._fetches.items():
            if fetch.source == peer and fetch.asked_at < heard_until - ANSWERED_WITHIN:
                fetch.asked_at = self._now
                for offset in range(fetch.received, fetch.asked, CHUNK):
                    self._emit(Send(peer, Want(study=self._study, blob=blob, offset=offset)))

    def serve(self, peer: SiteId, want: Want) -> bool:
        if want.blob in self.held:
            self._emit(SendChunk(peer, want))
            return True
        self._emit(Send(peer, want.lack))
        return False

    def receive(self, peer: SiteId, answer: Chunk | Lack) -> bool:
        """False if it was not asked for."""
        fetch = self._fetches.get(answer.blob)
        if fetch is None or fetch.source != peer or fetch.received != answer.offset:
            return False
        if isinstance(answer, Lack):
            self._pass_over(fetch)
            return True
        if fetch.received + len(answer.data) > fetch.size:
            self._pass_over(fetch)
            raise PeerError("a blob is longer than its record says")
        fetch.received += len(answer.data)
        fetch.asked = max(fetch.asked, fetch.received)
        fetch.progressed = self._now
        if not fetch.spoilt:  # or a stream of false chunks would pass for progress
            fetch.arrived_at, fetch.refused_since = self._now, math.inf
        fetch.sealing = fetch.received == fetch.size or len(answer.data) < CHUNK
        self._emit(StoreChunk(self._study, answer.blob, answer.offset, answer.data, fetch.sealing))
        if fetch.sealing:
            self._pass_over(fetch)
        return True

    def stored(self, blob: BlobId) -> None:
        self.held.add(blob)
        self._fetches.pop(blob, None)

    def spoilt(self, blob: BlobId) -> None:
        self.held.discard(blob)
        if (fetch := self._fetches.get(blob)) and fetch.sealing:
            fetch.received, fetch.sealing, fetch.spoilt = 0, False, True
            if len(fetch.tried) == 1:
                self._emit(Complain(min(fetch.tried), "a blob does not match its hash"))

    def keep_only(self, blobs: frozenset[BlobId]) -> None:
        self.held &= blobs
        self._fetches = {b: fetch for b, fetch in self._fetches.items() if b in blobs}
        self._partial = {b: size for b, size in self._partial.items() if b in blobs}

    def _ask(self, blob: BlobId, fetch: _Fetch, source: SiteId) -> None:
        while fetch.asked < min(fetch.size, fetch.received + WINDOW):
            if self._line.wait(self._now):
                return
            self._line.spend(min(CHUNK, fetch.size - fetch.asked), self._now)
            self._emit(Send(source, Want(study=self._study, blob=blob, offset=fetch.asked)))
            fetch.asked, fetch.asked_at = fetch.asked + CHUNK, self._now

    @staticmethod
    def _pass_over(fetch: _Fetch) -> None:
        if fetch.source is not None:
            fetch.tried.add(fetch.source)
        fetch.source = None
