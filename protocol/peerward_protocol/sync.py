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


class Sync:
    def __init__(self, ledger: Ledger, emit: Emit) -> None:
        self._ledger = ledger
        self._emit = emit
        self.links: dict[SiteId, frozenset[SiteId]] = {}
        """Each linked peer, with the sites that it says it has no link to."""
        self._claimed: dict[SiteId, dict[str, int]] = {}

    def unlink(self, peer: SiteId) -> None:
        self.links.pop(peer, None)
        self._claimed.pop(peer, None)

    def attends(self, scope: str, peer: SiteId) -> bool:
        return scope in self._claimed.get(peer, ())

    def settled(self, scope: str) -> bool:
        """Whether every linked peer of the scope has said that it holds what this site does."""
        own = self._ledger.digests[scope]
        return all(self._claimed.get(peer, {}).get(scope, own) == own for peer in self.links)

    def digests_for(self, peer: SiteId) -> dict[str, int]:
        return {s: self._ledger.digests[s] for s in self._ledger.scopes_shared_with(peer)}

    def publish(self, record: Record[Body]) -> None:
        if record not in self._ledger and self._ledger.add(record):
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
        for scope, digest in self.digests_for(peer).items():
            if ping.digests.get(scope, digest) != digest:
                buckets = tuple((n, b.digest) for n, b in self._ledger.buckets[scope].items())
                self._emit(Send(peer, Summary(scope=scope, buckets=buckets)))

    def repair(self, peer: SiteId, summary: Summary) -> None:
        if summary.scope not in self._ledger.scopes_shared_with(peer):
            return
        theirs = dict(summary.buckets)
        batch: list[bytes] = []
        size = 0
        # Newest first, or a site far behind would start on rounds whose blobs are gone.
        for number, bucket in sorted(self._ledger.buckets[summary.scope].items(), reverse=True):
            for raw in bucket.records if theirs.get(number) != bucket.digest else ():
                if size + len(raw) > MAX_RECORD:
                    self._emit(Send(peer, Records(records=tuple(batch))))
                    batch, size = [], 0
                batch.append(raw)
                size += len(raw)
        if batch:
            self._emit(Send(peer, Records(records=tuple(batch))))

    def _take(self, peer: SiteId, record: Record[Body]) -> bool:
        """False if the record is worth another try."""
        if record in self._ledger:
            return True
        if record.author in self._ledger.roster.removed and isinstance(record.body, Admission):
            return True  # or it could let itself back in under another key
        try:
            if not self._ledger.add(record):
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
            if scope in self._ledger.scopes_shared_with(peer):
                self._emit(Send(peer, Records(records=(record.raw,))))
