"""A site's pings: its signs of life, and what it learns from those of its peers."""

import math
from collections.abc import Mapping
from typing import cast

from peerward_protocol.effects import Emit, Send
from peerward_protocol.errors import PeerError
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import work
from peerward_protocol.messages import Ping
from peerward_protocol.participation import Participation
from peerward_protocol.records import Presence, Record, read_received, sign
from peerward_protocol.sync import Sync
from peerward_protocol.values import SiteId, StudyId

PING_EVERY = 3.0


class Pings:
    def __init__(
        self,
        identity: Identity,
        boot: str,
        sync: Sync,
        parts: Mapping[StudyId, Participation],
        emit: Emit,
    ) -> None:
        self.seconds_up = 0.0
        self._identity = identity
        self._boot = boot
        self._sync = sync
        self._parts = parts
        self._emit = emit
        self._booted, self._pinged = math.inf, -math.inf
        self._beat = 0
        self._presence: dict[StudyId, bytes] = {}
        self._heard: dict[SiteId, Ping] = {}
        self._at_work: dict[SiteId, set[StudyId]] = {}

    def at_work(self, study: StudyId) -> bool:
        """Whether a linked peer is not done yet."""
        return any(study in self._at_work.get(peer, ()) for peer in self._sync.links)

    def tick(self, now: float) -> None:
        self._booted = min(self._booted, now)
        self.seconds_up = now - self._booted
        if now - self._pinged >= PING_EVERY:
            self._pinged, self._beat = now, self._beat + 1
            self._presence = {
                study: self._sign_presence(part)
                for study, part in self._parts.items()
                if part.rounds.state != "done"
            }
            self.send(*self._sync.links)

    def send(self, *peers: SiteId) -> None:
        sync, ledger = self._sync, self._sync.ledger
        unlinked = tuple(sorted(ledger.roster.sites - sync.links.keys() - {ledger.me}))
        for peer in peers:
            scopes, presence = ledger.scopes_shared_with(peer), []
            for study, own in self._presence.items():
                if work(study) in scopes:
                    heard = self._parts[study].attendance.latest
                    relayed = sorted(sync.links[peer] & heard.keys())
                    presence += [own, *(heard[site].raw for site in relayed)]
            ping = Ping(
                boot=self._boot,
                stamp=int(1000 * self.seconds_up),
                echo=self._heard[peer].stamp if peer in self._heard else 0,
                digests={scope: ledger.digests[scope] for scope in scopes},
                yours={scope: ledger.signed[peer, scope] for scope in scopes},
                unlinked=unlinked,
                presence=tuple(presence),
            )
            self._emit(Send(peer, ping))

    def hear(self, peer: SiteId, ping: Ping) -> None:
        restarted = self._heard.get(peer, ping).boot != ping.boot
        self._heard[peer] = ping
        for part in self._parts.values():
            part.transfer.remind(peer, math.inf if restarted else self._booted + ping.echo / 1000)
        self._sync.compare(peer, ping)
        self._at_work[peer] = set()
        for record in map(read_received, ping.presence):
            if not isinstance(record.body, Presence):
                raise PeerError("a ping holds a record that is not a presence")
            study = record.body.study
            if study in self._parts and self._sync.ledger.works_with(record.author, study):
                self._parts[study].attendance.hear(cast(Record[Presence], record))
                if record.author == peer:
                    self._at_work[peer].add(study)

    def _sign_presence(self, part: Participation) -> bytes:
        presence = Presence(
            study=part.study.id,
            boot=self._boot,
            beat=self._beat,
            skipped=part.rounds.skipped,
            stalled=part.rounds.state == "failed",
        )
        return sign(self._identity, presence).raw
