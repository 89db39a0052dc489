"""Keeps the ledgers of linked sites equal, in the scopes that they share.

An author pushes a new record to its peers, and they pass it on to those with no link to the
author. Pings carry digests, which bring back anything lost on the way.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial

from peerward_protocol import repair
from peerward_protocol.effects import Complain, Emit, Send, StoreRecord
from peerward_protocol.errors import PeerError
from peerward_protocol.ledger import Ledger, place_of
from peerward_protocol.messages import Ping, Records, Summary
from peerward_protocol.records import Admission, Body, Record, id_of, read_received
from peerward_protocol.turns import Difference, Turns
from peerward_protocol.values import SiteId


class Sync:
    def __init__(self, ledger: Ledger, emit: Emit) -> None:
        self.ledger = ledger
        self.links: dict[SiteId, frozenset[SiteId]] = {}
        """Each linked peer, with the sites that it says it has no link to."""
        self._emit = emit
        self._now = 0.0
        self._pings: dict[SiteId, Ping] = {}
        self._turns: defaultdict[str, Turns] = defaultdict(Turns)
        self._has_newest: set[str] = set()

    def unlink(self, peer: SiteId) -> None:
        self.links.pop(peer, None)
        self._pings.pop(peer, None)
        for turns in self._turns.values():
            turns.forget(peer)

    def tick(self, now: float) -> None:
        self._now = now
        for scope in self._turns:
            self._ask(scope)

    def attends(self, scope: str, peer: SiteId) -> bool:
        return peer in self._pings and scope in self._pings[peer].digests

    def agrees(self, scope: str, peer: SiteId) -> bool:
        """Whether the peer has said that it holds just what this site does."""
        return self.attends(scope, peer) and self._difference(scope, peer) is None

    def settled(self, scope: str) -> bool:
        """Whether every linked peer of the scope has said that it holds what this site does."""
        return not any(self._difference(scope, peer) for peer in self.links)

    def confirmed(self, scope: str) -> bool:
        """Whether half of the peers that are heard hold just those of its records that it does."""
        said = self._confirmations(scope)
        return any(said) and 2 * sum(said) >= len(said)

    def caught_up(self, scope: str) -> bool:
        """Whether all that it may still lack is the older records of other sites."""
        filling_in = scope in self._has_newest and all(self._confirmations(scope))
        return filling_in or self.settled(scope)

    def publish(self, record: Record[Body]) -> None:
        if record.id not in self.ledger and self.ledger.add(record):
            self._emit(StoreRecord(record))
            self._push(record, self.links)

    def accept(self, peer: SiteId, raws: Sequence[bytes], more: str | None = None) -> bool:
        """Take what can be taken, in whatever order they depend on each other. True if any is new.

        `more` is the scope, if they are only a part of what differs in it.
        """
        pending = new = [read_received(raw) for raw in raws if id_of(raw) not in self.ledger]
        while len(left := [each for each in pending if not self._take(peer, each)]) < len(pending):
            pending = left
        if more is not None and self.ledger.shares(more, peer):
            self._has_newest |= set() if pending else {more}
            self._turns[more].enter(peer, has_more=True)
        return bool(new)

    def compare(self, peer: SiteId, ping: Ping) -> None:
        self.links[peer], self._pings[peer] = frozenset(ping.unlinked), ping
        for scope in self.ledger.scopes_shared_with(peer):
            if self._difference(scope, peer):
                self._turns[scope].enter(peer)
                self._ask(scope)
            elif scope in self._turns:
                self._turns[scope].forget(peer)

    def repair(self, peer: SiteId, summary: Summary) -> int:
        """Gives the bytes sent."""
        if not self.ledger.shares(summary.scope, peer):
            return 0
        sent = 0
        for records in repair.answer(self.ledger, summary):
            self._emit(Send(peer, records))
            sent += sum(map(len, records.records))
        return sent

    def _difference(self, scope: str, peer: SiteId) -> Difference | None:
        own = self.ledger.digests[scope]
        theirs = self._pings[peer].digests.get(scope, own) if peer in self._pings else own
        return None if theirs == own else (theirs, own)

    def _confirmations(self, scope: str) -> list[bool]:
        own = self.ledger.signed[self.ledger.me, scope]
        return [ping.yours[scope] == own for ping in self._pings.values() if scope in ping.yours]

    def _ask(self, scope: str) -> None:
        whole = self._turns[scope].far_behind
        for peer in self._turns[scope].take(self._now, partial(self._difference, scope)):
            if self.ledger.shares(scope, peer):
                self._emit(Send(peer, repair.summarise(self.ledger, scope, whole)))

    def _take(self, peer: SiteId, record: Record[Body]) -> bool:
        """False if the record is worth another try."""
        if record.id in self.ledger:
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
        # Whoever has a link to the peer that it came from has had it from there.
        sources = {record.author, peer}
        self._push(record, [p for p, unlinked in self.links.items() if sources <= unlinked])
        return True

    def _push(self, record: Record[Body], peers: Iterable[SiteId]) -> None:
        scope, _ = place_of(record.body)
        for peer in peers:
            if self.ledger.shares(scope, peer):
                self._emit(Send(peer, Records(records=(record.raw,))))
