"""Pulls one study's blobs, chunk by chunk, from whichever site has them, and serves its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from peerward_protocol.effects import Complain, Emit, Send, SendChunk, StoreChunk
from peerward_protocol.errors import PeerError
from peerward_protocol.messages import CHUNK, Chunk, Lack, Want
from peerward_protocol.values import BlobId, SiteId, StudyId

WINDOW = 4 * CHUNK
STALLED_AFTER = 20.0


@dataclass(frozen=True)
class Wanted:
    size: int
    holder: SiteId
    """The site most likely to have it."""


@dataclass
class _Fetch:
    size: int
    received: int = 0
    asked: int = 0
    source: SiteId | None = None
    progressed: float = 0.0
    patience: float = STALLED_AFTER
    tried: set[SiteId] = field(default_factory=set)


class Transfer:
    """A peer serves one blob at a time, a window ahead, which bounds memory at both ends."""

    def __init__(
        self, study: StudyId, held: set[BlobId], partial: Mapping[BlobId, int], emit: Emit
    ) -> None:
        self.held = held
        self._study = study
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
            if blob not in self._fetches or self._fetches[blob].size != want.size:
                resumed = min(self._partial.pop(blob, 0), want.size - 1) // CHUNK * CHUNK
                self._fetches[blob] = _Fetch(want.size, received=resumed)
            fetch = self._fetches[blob]
            if fetch.source is not None or fetch.received == fetch.size:
                continue
            untried = [peer for peer in peers if peer not in fetch.tried]
            choices = [want.holder] if want.holder in untried else untried
            if source := next((peer for peer in choices if peer not in busy), None):
                busy.add(source)
                fetch.source, fetch.asked, fetch.progressed = source, fetch.received, self._now
                self._ask(blob, fetch, source)

    def tick(self, now: float, peers: Sequence[SiteId]) -> None:
        self._now = now
        for fetch in self._fetches.values():
            if fetch.source is None and fetch.tried.issuperset(peers):
                fetch.tried.clear()
            elif fetch.source is not None and now - fetch.progressed > fetch.patience:
                # On a very slow link a chunk may just be late, and asking again makes it worse.
                fetch.patience = min(2 * fetch.patience, 16 * STALLED_AFTER)
                self._pass_over(fetch)

    def restarted(self, peer: SiteId) -> None:
        """The peer has forgotten what it was asked."""
        for fetch in self._fetches.values():
            if fetch.source == peer:
                fetch.source = None

    def serve(self, peer: SiteId, want: Want) -> bool:
        if want.blob in self.held:
            self._emit(SendChunk(peer, want))
            return True
        self._emit(Send(peer, Lack(study=want.study, blob=want.blob, offset=want.offset)))
        return False

    def receive(self, peer: SiteId, answer: Chunk | Lack) -> None:
        fetch = self._fetches.get(answer.blob)
        if fetch is None or fetch.source != peer or fetch.received != answer.offset:
            return
        if isinstance(answer, Lack):
            self._pass_over(fetch)
            return
        if len(answer.data) != min(CHUNK, fetch.size - fetch.received):
            self._pass_over(fetch)
            raise PeerError("a chunk has the wrong length")
        fetch.received += len(answer.data)
        fetch.progressed = self._now
        last = fetch.received == fetch.size
        self._emit(StoreChunk(self._study, answer.blob, answer.offset, answer.data, last))
        if last:
            self._pass_over(fetch)
        else:
            self._ask(answer.blob, fetch, peer)

    def stored(self, blob: BlobId) -> None:
        self.held.add(blob)
        self._fetches.pop(blob, None)

    def spoilt(self, blob: BlobId) -> None:
        self.held.discard(blob)
        if fetch := self._fetches.get(blob):
            fetch.received = 0
            if len(fetch.tried) == 1:
                self._emit(Complain(min(fetch.tried), "a blob does not match its hash"))

    def keep_only(self, blobs: frozenset[BlobId]) -> None:
        self.held &= blobs
        self._fetches = {b: fetch for b, fetch in self._fetches.items() if b in blobs}
        self._partial = {b: size for b, size in self._partial.items() if b in blobs}

    def _ask(self, blob: BlobId, fetch: _Fetch, source: SiteId) -> None:
        while fetch.asked < min(fetch.size, fetch.received + WINDOW):
            self._emit(Send(source, Want(study=self._study, blob=blob, offset=fetch.asked)))
            fetch.asked += CHUNK

    @staticmethod
    def _pass_over(fetch: _Fetch) -> None:
        if fetch.source is not None:
            fetch.tried.add(fetch.source)
        fetch.source = None
