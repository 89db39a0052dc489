"""The protocol's one entry: `Site.handle(event)` gives the effects to carry out."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal, cast

from peerward_protocol import events
from peerward_protocol.allowance import Allowance
from peerward_protocol.disclosure import MINIMUM_PATIENTS, release, uncovered_left_out
from peerward_protocol.effects import Answer, Complain, Effect, Send, StoreInvitation
from peerward_protocol.errors import PeerError
from peerward_protocol.identity import Identity
from peerward_protocol.invitation import judge
from peerward_protocol.ledger import ROSTER, Ledger, work
from peerward_protocol.messages import (
    Chunk,
    Lack,
    Ping,
    Records,
    Refusal,
    Summary,
    Want,
    Welcome,
    decode,
)
from peerward_protocol.participation import Participation, StoredStudy
from peerward_protocol.recall import UNHEARD, Recall, is_guarded
from peerward_protocol.records import (
    Abstention,
    Admission,
    Approval,
    Body,
    Presence,
    Record,
    Scores,
    Update,
    read_received,
    read_stored,
    sign,
)
from peerward_protocol.secure import amendments
from peerward_protocol.secure.sharing import sealing_keys
from peerward_protocol.study import Study
from peerward_protocol.sync import Sync
from peerward_protocol.values import CurveKey, SiteId, StudyId

PING_EVERY = 3.0

PEER_BYTES_A_SECOND = 2_000_000
"""What a peer may send, and make this site answer, besides the chunks that were asked for."""
BURST_SECONDS = 20.0
MESSAGE_COST = 1000

Closure = Literal["left", "amended", "expired", "removal", "paused", "disk"]


@dataclass
class Stored:
    """All that a restart has to go on. Records are in the order in which they were stored."""

    records: list[bytes] = field(default_factory=list)
    invitations: dict[CurveKey, int] = field(default_factory=dict)
    studies: dict[StudyId, StoredStudy] = field(default_factory=dict)


class Site:
    """`boot` is random, and new at each start. Rounds begin with the first `Tick`."""

    def __init__(
        self,
        identity: Identity,
        stored: Stored,
        boot: str,
        minimum_patients: int = MINIMUM_PATIENTS,
    ) -> None:
        self.identity = identity
        self.id = identity.site
        self.minimum_patients = minimum_patients
        self.ledger = Ledger(self.id)
        self.parts: dict[StudyId, Participation] = {}
        self._effects: list[Effect] = []
        self._sync = Sync(self.ledger, self._effects.append)
        self._stored = stored
        self._boot = boot
        self._pings: dict[SiteId, tuple[str, int]] = {}
        self._at_work: dict[SiteId, set[StudyId]] = {}
        self._clock: events.Tick | None = None
        self._pinged = float("-inf")
        self._booted = float("inf")
        self._paused: frozenset[StudyId] = frozenset()
        self._writable = True
        self._line = Allowance()
        self._allowances: defaultdict[SiteId, Allowance] = defaultdict(
            lambda: Allowance(PEER_BYTES_A_SECOND, BURST_SECONDS)
        )
        self._beat = 0
        self._presence: dict[StudyId, bytes] = {}
        for raw in stored.records:
            self.ledger.add(read_stored(raw))
        self._recall = Recall(self._sync)

    def linked(self, peer: SiteId) -> bool:
        return peer in self._sync.links

    def relays(self, peer: SiteId) -> list[SiteId]:
        """The linked peers that say that they have a link to this one."""
        return [p for p, unlinked in self._sync.links.items() if p != peer and peer not in unlinked]

    def closure(self, study: Study) -> Closure | None:
        """Why this site sends and takes nothing in a study that it approved, if it does not."""
        if self.id not in study.approved:
            return None
        if self.id in study.declined:
            return "left"
        if self.ledger.replacement(study):
            return "amended"
        until = study.approved[self.id].terms.until
        if until is not None and self._clock is not None and self._clock.wall >= until:
            return "expired"
        if not self.ledger.roster.removed.isdisjoint(study.remaining):
            return "removal"
        if study.id in self._paused:
            return "paused"
        return None if self._writable else "disk"

    def has_recalled(self, study: Study) -> bool:
        """Whether, since its start, this site has got back all that it signed in the study."""
        return study in self._recall

    def settled(self, study: StudyId) -> bool:
        """Whether this site could stop without keeping a record or the result from its peers."""
        at_work = any(study in self._at_work.get(peer, ()) for peer in self._sync.links)
        return not at_work and self._sync.settled(work(study))

    def agreeing(self, scope: str) -> list[SiteId]:
        """The linked peers that hold the same records of the scope as this site."""
        return [peer for peer in self._sync.links if self._sync.agrees(scope, peer)]

    def open_invitation(self, key: CurveKey) -> bool:
        return self._clock is not None and self._clock.wall < self._stored.invitations.get(key, 0)

    def handle(self, event: events.Event) -> list[Effect]:
        """Raises `InputError` if the operator's decision is refused, and for nothing else."""
        if isinstance(event, events.Tick):
            self._clock = event
            self._close_studies()  # before the pings that the tick sends
        if self._dispatch(event) and self._clock is not None:
            self._close_studies()
            self._advance(self._clock.monotonic)
        effects = self._effects.copy()
        self._effects.clear()
        return effects

    def _dispatch(self, event: events.Event) -> bool:
        """False if what follows from the event can wait for the next tick."""
        match event:
            case events.Tick():
                self._booted = min(self._booted, event.monotonic)
                for part in self.parts.values():
                    part.tick(event.monotonic)
                if event.monotonic - self._pinged >= PING_EVERY:
                    self._pinged = event.monotonic
                    self._ping_all()
            case events.Linked():
                if event.peer not in self.ledger.roster.removed:
                    self._sync.links[event.peer] = frozenset()
                    self._ping(event.peer)
            case events.Unlinked():
                self._sync.unlink(event.peer)
            case events.Restricted():
                self._paused, self.ledger.roster.removed = event.paused, set(event.removed)
                self._line.rate = event.bytes_a_second
                for peer in event.removed:
                    self._sync.unlink(peer)
            case events.DiskChanged():
                self._writable = event.writable
            case events.Invited():
                self._stored.invitations[event.key] = event.expires
                self._effects.append(StoreInvitation(event.key, event.expires))
            case events.Applied():
                self._answer(event)
            case events.Welcomed():
                self._publish(Admission(site=event.inviter, invitation=event.key))
                self._sync.accept(event.inviter, event.welcome.records)
            case events.Decided():
                self._publish(event.body, event.patients)
            case events.Received():
                return self._receive(event.peer, event.data)
            case _ if event.study in self.parts:
                self.parts[event.study].handle(event)
            case events.BlobStored():
                self._stored_study(event.study).held.add(event.blob)
        return True

    def _advance(self, now: float) -> None:
        for study in self.ledger.studies.values():
            if self.id in study.approved and study.id not in self.parts:
                self.parts[study.id] = Participation(
                    self.identity,
                    study,
                    self._stored_study(study.id),
                    self._sync,
                    now,
                    self._line,
                    self._publish,
                    self._effects.append,
                )
        for study_id, part in self.parts.items():
            study, recalled = part.study, self._recall.is_over(part.study, now - self._booted)
            if study_id in self.ledger.closed:
                part.rest()
            elif deciding := amendments.deciding(self.ledger, study):
                part.rounds.hold(deciding, amendments.UNDECIDED)
            elif recalled or (is_guarded(study) and part.rounds.done):
                part.advance()
            elif is_guarded(study):
                part.rounds.hold(study.members, UNHEARD)

    def _close_studies(self) -> None:
        self.ledger.closed = {s.id for s in self.ledger.studies.values() if self.closure(s)}

    def _stored_study(self, study: StudyId) -> StoredStudy:
        return self._stored.studies.setdefault(study, StoredStudy())

    def _publish(self, body: Body, patients: int = 0) -> None:
        if not isinstance(body, Approval) or body.samples:
            release(type(body), patients, self.minimum_patients)
        if isinstance(body, Update | Abstention | Scores):
            body = uncovered_left_out(body, self.ledger.studies[body.study].plan.settings)
        if isinstance(body, Approval):
            study = self.ledger.studies[body.study]
            amendments.refuse_repeat(self.ledger, study.plan)
            if study.masked:
                body = body.model_copy(update={"key": sealing_keys(self.identity, study.id).public})
        self._sync.publish(sign(self.identity, body))

    def _receive(self, peer: SiteId, data: bytes) -> bool:
        if not (self.linked(peer) and self._writable and self._clock):
            return False
        allowance, now = self._allowances[peer], self._clock.monotonic
        cost, urgent = MESSAGE_COST + len(data), False
        try:
            if allowance.wait(now):
                cost = 0
                raise PeerError("it sends more than any site needs to")
            match message := decode(data):
                case Ping():
                    self._pinged_by(peer, message)
                case Summary():
                    cost += self._sync.repair(peer, message)
                case Records():
                    urgent = True
                    self._sync.accept(peer, message.records)
                case Want():
                    if part := self._shared_part(message.study, peer):
                        urgent = message.blob not in part.transfer.held
                        part.serve(peer, message)
                case Lack() | Chunk():
                    part = self._shared_part(message.study, peer)
                    if part and part.transfer.receive(peer, message):
                        cost, urgent = 0, True
                case _:
                    raise PeerError("a site on the roster sent a message that is for joining")
        except PeerError as error:
            self._effects.append(Complain(peer, str(error)))
        allowance.spend(cost, now)
        return urgent

    def _shared_part(self, study: StudyId, peer: SiteId) -> Participation | None:
        shared = work(study) in self.ledger.scopes_shared_with(peer)
        return self.parts.get(study) if shared else None

    def _answer(self, event: events.Applied) -> None:
        if self._clock is None or not self._writable:
            return
        roster = self.ledger.roster
        try:
            card = judge(event.key, event.join, self._stored.invitations, roster, self._clock.wall)
            if isinstance(card, Refusal):
                self._effects.append(Answer(event.key, card))
                return
            self._publish(Admission(site=card.author, invitation=event.key))
            self._sync.publish(card)
        except PeerError:
            return
        members = self.ledger.buckets[ROSTER][0].records
        self._effects.append(Answer(event.key, Welcome(records=tuple(members))))

    def _ping_all(self) -> None:
        self._beat += 1
        self._presence = {}
        for study, part in self.parts.items():
            if part.rounds.state != "done":
                presence = Presence(
                    study=study,
                    boot=self._boot,
                    beat=self._beat,
                    skipped=part.rounds.skipped,
                    stalled=part.rounds.state == "failed",
                )
                self._presence[study] = sign(self.identity, presence).raw
        for peer in self._sync.links:
            self._ping(peer)

    def _ping(self, peer: SiteId) -> None:
        presence = []
        for study, own in self._presence.items():
            if part := self._shared_part(study, peer):
                heard = part.attendance.latest
                relayed = sorted(self._sync.links[peer] & heard.keys())
                presence += [own, *(heard[site].raw for site in relayed)]
        ping = Ping(
            boot=self._boot,
            stamp=int(1000 * (self._clock.monotonic - self._booted)) if self._clock else 0,
            echo=self._pings.get(peer, ("", 0))[1],
            digests=self._sync.digests_for(peer),
            yours=self._sync.signed_by(peer),
            unlinked=tuple(sorted(self.ledger.roster.sites - self._sync.links.keys() - {self.id})),
            presence=tuple(presence),
        )
        self._effects.append(Send(peer, ping))

    def _pinged_by(self, peer: SiteId, ping: Ping) -> None:
        restarted = self._pings.get(peer, (ping.boot,))[0] != ping.boot
        self._pings[peer] = ping.boot, ping.stamp
        for part in self.parts.values():
            part.transfer.remind(peer, math.inf if restarted else self._booted + ping.echo / 1000)
        self._sync.compare(peer, ping)
        self._at_work[peer] = set()  # a site that is done sends no presence
        for record in map(read_received, ping.presence):
            if not isinstance(record.body, Presence):
                raise PeerError("a ping holds a record that is not a presence")
            if shared := self._shared_part(record.body.study, record.author):
                self._at_work[peer] |= {record.body.study} if record.author == peer else set()
                shared.attendance.hear(cast(Record[Presence], record))
