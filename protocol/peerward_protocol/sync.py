"""Keeps the ledgers of linked sites equal, in the scopes that they share.

An author pushes a new record to its peers, and they pass it on to those with no link to the
author. Pings carry digests, which bring back anything lost on the way.
"""

from collections.abc import Iterable, Sequence

from peerward_protocol.effects import Complain, Emit, Send, StoreRecord
from peerward_protocol.errors import PeerError
from peerward_protocol.ledger import Ledger, place_of
from peerward_protocol.messages import Ping, Records, Summary
from peerward_protocol.records import MAX_RECORD, Admission, Body, Record, read_received
from peerward_protocol.values import SiteId

REPAIR_AT_ONCE = 2 << 20


class Sync:
    def __init__(self, ledger: Ledger, emit: Emit) -> None:
        self.ledger = ledger
        self._emit = emit
        self.links: dict[SiteId, frozenset[SiteId]] = {}
        """Each linked peer, with the sites that it says it has no link to."""
        self._claimed: dict[SiteId, dict[str, int]] = {}
        self._mine_at: dict[SiteId, dict[str, int]] = {}

    def unlink(self, peer: SiteId) -> None:
        self.links.pop(peer, None)
        self._claimed.pop(peer, None)
        self._mine_at.pop(peer, None)

    def attends(self, scope: str, peer: SiteId) -> bool:
        return scope in self._claimed.get(peer, ())

    def agrees(self, scope: str, peer: SiteId) -> bool:
        """Whether the peer has said that it holds just what this site does."""
        return self._claimed.get(peer, {}).get(scope) == self.ledger.digests[scope]

    def settled(self, scope: str) -> bool:
        """Whether every linked peer of the scope has said that it holds what this site does."""
        return all(self.agrees(scope, peer) for peer in self.links if self.attends(scope, peer))

    def confirmed(self, scope: str) -> bool:
        """Whether half of the peers that are heard hold just those of its records that it does."""
        own = self.ledger.signed[self.ledger.me, scope]
        said = [digests[scope] == own for digests in self._mine_at.values() if scope in digests]
        return any(said) and 2 * sum(said) >= len(said)

    def signed_by(self, peer: SiteId) -> dict[str, int]:
        return {s: self.ledger.signed[peer, s] for s in self.ledger.scopes_shared_with(peer)}

    def digests_for(self, peer: SiteId) -> dict[str, int]:
        return {s: self.ledger.digests[s] for s in self.ledger.scopes_shared_with(peer)}

    def publish(self, record: Record[Body]) -> None:
        if record not in self.ledger and self.ledger.add(record):
            self._emit(StoreRecord(record))
            self._push(record, self.links)

    def accept(self, peer: SiteId, raws: Sequence[bytes]) -> None:
        """Take what can be taken, in whatever order the records depend on each other."""
        pending = [read_received(raw) for raw in raws]
        while pending:
            left = [record for record in pending if not self._take(peer, record)]
            if len(left) == len(pending):
                return
            pending = left

    def compare(self, peer: SiteId, ping: Ping) -> None:
        self.links[peer], self._claimed[peer] = frozenset(ping.unlinked), ping.digests
        self._mine_at[peer] = ping.yours
        for scope, digest in self.digests_for(peer).items():
            if ping.digests.get(scope, digest) != digest:
                buckets = tuple((n, b.digest) for n, b in self.ledger.buckets[scope].items())
                self._emit(Send(peer, Summary(scope=scope, buckets=buckets)))

    def repair(self, peer: SiteId, summary: Summary) -> int:
        """Send the buckets that differ, up to a limit for one answer. Gives the bytes sent."""
        if summary.scope not in self.ledger.scopes_shared_with(peer):
            return 0
        theirs, buckets = dict(summary.buckets), self.ledger.buckets[summary.scope]
        batch: list[bytes] = []
        size = sent = 0
        # Newest first, or a site far behind would start on rounds whose blobs are gone.
        for number in sorted(buckets, key=lambda number: (number > 0, -number)):
            if theirs.get(number) == buckets[number].digest or sent > REPAIR_AT_ONCE:
                continue
            for raw in buckets[number].records:
                if batch and size + len(raw) > MAX_RECORD:
                    self._emit(Send(peer, Records(records=tuple(batch))))
                    batch, size = [], 0
                batch.append(raw)
                size, sent = size + len(raw), sent + len(raw)
        if batch:
            self._emit(Send(peer, Records(records=tuple(batch))))
        return sent

    def _take(self, peer: SiteId, record: Record[Body]) -> bool:
        """False if the record is worth another try."""
        if record in self.ledger:
            return True
        if record.author in self.ledger.roster.removed and isinstance(record.body, Admission):
            return True  # or it could let itself back in under another key
        try:
            if not self.ledger.add(record):
                return False
        except PeerError as error:
            self._emit(Complain(record.author, str(error)))
            return True
        self._emit(StoreRecord(record))
        cut_off = [p for p, unlinked in self.links.items() if record.author in unlinked]
        self._push(record, (p for p in cut_off if p != peer))
        return True

    def _push(self, record: Record[Body], peers: Iterable[SiteId]) -> None:
        scope, _ = place_of(record.body)
        for peer in peers:
            if scope in self.ledger.scopes_shared_with(peer):
                self._emit(Send(peer, Records(records=(record.raw,))))
