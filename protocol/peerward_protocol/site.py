"""The protocol's one entry: `Site.handle(event)` gives the effects to carry out."""

from dataclasses import dataclass, field
from typing import Literal

from peerward_protocol import events
from peerward_protocol.allowance import Allowance
from peerward_protocol.disclosure import MINIMUM_PATIENTS, release, uncovered_left_out
from peerward_protocol.effects import Answer, Effect, StoreInvitation
from peerward_protocol.errors import PeerError
from peerward_protocol.identity import Identity
from peerward_protocol.invitation import judge
from peerward_protocol.ledger import ROSTER, Ledger, work
from peerward_protocol.messages import Refusal, Welcome
from peerward_protocol.participation import Participation, StoredStudy
from peerward_protocol.pings import Pings
from peerward_protocol.recall import UNHEARD, Recall, is_guarded
from peerward_protocol.reception import Reception
from peerward_protocol.records import (
    Abstention,
    Admission,
    Approval,
    Body,
    Scores,
    Update,
    read_stored,
    sign,
)
from peerward_protocol.secure import amendments
from peerward_protocol.secure.sharing import sealing_keys
from peerward_protocol.study import Study
from peerward_protocol.sync import Sync
from peerward_protocol.values import CurveKey, SiteId, StudyId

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
        self._pings = Pings(identity, boot, self._sync, self.parts, self._effects.append)
        self._reception = Reception(self._sync, self._pings, self.parts, self._effects.append)
        self._stored = stored
        self._clock: events.Tick | None = None
        self._paused: frozenset[StudyId] = frozenset()
        self._writable = True
        self._line = Allowance()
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
        return not self._pings.at_work(study) and self._sync.settled(work(study))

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
                for part in self.parts.values():
                    part.tick(event.monotonic)
                self._sync.tick(event.monotonic)
                self._pings.tick(event.monotonic)
            case events.Linked():
                if event.peer not in self.ledger.roster.removed:
                    self._sync.links[event.peer] = frozenset()
                    self._pings.send(event.peer)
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
                if not (self.linked(event.peer) and self._writable and self._clock):
                    return False
                return self._reception.receive(event.peer, event.data, self._clock.monotonic)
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
            study, recalled = part.study, self._recall.is_over(part.study, self._pings.seconds_up)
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
