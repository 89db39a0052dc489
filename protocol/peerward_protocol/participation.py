"""One site's part in one study that it approved: its rounds, and the blobs that they need."""

from dataclasses import dataclass, field
from functools import partial

from peerward_protocol.allowance import Allowance
from peerward_protocol.attendance import Attendance
from peerward_protocol.effects import Complain, Emit, Position, Prune
from peerward_protocol.errors import InputError
from peerward_protocol.events import (
    BlobSpoilt,
    BlobStored,
    Masked,
    Mixed,
    MixFailed,
    Offered,
    Trained,
    TrainingFailed,
)
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import decisions, work
from peerward_protocol.messages import Want
from peerward_protocol.plain_rounds import PlainRounds
from peerward_protocol.records import Publish
from peerward_protocol.rounds import Rounds
from peerward_protocol.secure.rounds import SecureRounds
from peerward_protocol.secure.supply import SecureSupply
from peerward_protocol.study import Study
from peerward_protocol.supply import KEPT_ROUNDS, Supply
from peerward_protocol.sync import Sync
from peerward_protocol.transfer import Transfer, Wanted
from peerward_protocol.values import BlobId, SiteId

RELAY_FOR = 10.0

StudyEvent = (
    BlobStored | BlobSpoilt | Trained | TrainingFailed | Offered | Masked | Mixed | MixFailed
)


@dataclass
class StoredStudy:
    """What a site has on disk of a study, besides its records."""

    position: Position | None = None
    held: set[BlobId] = field(default_factory=set)
    partial: dict[BlobId, int] = field(default_factory=dict)


class Participation:
    def __init__(
        self,
        identity: Identity,
        study: Study,
        stored: StoredStudy,
        sync: Sync,
        now: float,
        line: Allowance,
        publish: Publish,
        emit: Emit,
    ) -> None:
        self.study = study
        self.attendance = Attendance(partial(sync.attends, work(study.id)), now)
        self.transfer = Transfer(study.id, stored.held, stored.partial, line, emit)
        position = stored.position or Position(
            round=study.plan.first_round, base=study.plan.first_model
        )
        self._me = identity.site
        self.supply: Supply
        self.rounds: Rounds
        outside = self.attendance, publish, emit
        if study.masked:
            self.supply = SecureSupply(study, self.transfer, emit)
            self.rounds = SecureRounds(identity, study, position, self.supply, *outside)
        else:
            self.supply = Supply(study, self.transfer, emit)
            self.rounds = PlainRounds(self._me, study, position, self.supply, *outside)
        self._links = sync.links
        self._ledger = sync.ledger
        self._emit = emit
        self._relaying: dict[BlobId, float] = {}
        self._dropped = range(0)
        self._idle_at: tuple[int, int] | None = None
        """The digests of its records when the study was last found to need nothing more."""
        self.transfer.tick(now, [])

    def tick(self, now: float) -> None:
        self.attendance.now = now
        self.transfer.tick(now, self._peers())
        self._relaying = {blob: until for blob, until in self._relaying.items() if until > now}

    def handle(self, event: StudyEvent) -> None:
        self._idle_at = None
        match event:
            case BlobStored():
                self.transfer.stored(event.blob)
            case BlobSpoilt():
                self.transfer.spoilt(event.blob)
            case Trained():
                if event.delta and not self.study.masked:  # what is held is served
                    self.transfer.stored(event.delta.id)
                try:
                    self.rounds.trained(event)
                except InputError as withheld:
                    self.rounds.training_failed(event.round, str(withheld))
            case TrainingFailed():
                self.rounds.training_failed(event.round, event.reason)
            case Offered() | Masked() if isinstance(self.rounds, SecureRounds):
                if isinstance(event, Masked):
                    self.transfer.stored(event.delta.id)
                self.rounds.take(event)
            case Mixed():
                self.transfer.stored(event.model)
                self.supply.mixed(event)
                self._drop_overtaken()  # now, since the next mix may begin at once
            case MixFailed():
                self.supply.failed(event)
                if event.update and event.reason:
                    self._emit(Complain(self.study.updates[event.update].author, event.reason))

    def serve(self, peer: SiteId, want: Want) -> None:
        study = self.study
        if study.plan.follows and (study.undecided or (study.abandoned and not study.updates)):
            return  # an amendment's first model comes from patients of sites that may yet decline
        if not self.transfer.serve(peer, want) and self._links[peer] & self._links.keys():
            # This site reaches one that the peer cannot, so it fetches on the peer's behalf.
            self._relaying[want.blob] = self.attendance.now + RELAY_FOR

    def advance(self) -> None:
        """Do all that follows from what is known now."""
        plan = self.study.plan
        if self._idle and self._idle_at == self._digests():
            return
        while True:
            position, signed = self.rounds.position, self._ledger.digests[work(self.study.id)]
            self.supply.begin(self.attendance.now)
            if self.study.undecided:
                if not plan.follows:
                    self.supply.has_blob(plan.fixed.id, plan.fixed.size, self.study.proposer)
                    self.supply.has_model(plan.first_model, (), self.study.proposer)
                break
            if self.study.abandoned and not self.study.finals:
                self.rounds.stop_training()
                if not self.study.masked:  # or a sum whose shares are out would never be taken
                    break
            self.rounds.advance()
            if self.rounds.position != position:
                self._prune(frozenset(self._published()))
            elif self._ledger.digests[work(self.study.id)] == signed:
                self._drop_overtaken()
                break
        if self._relaying:
            for blob, wanted in self._published().items():
                if blob in self._relaying:
                    self.supply.has_blob(blob, wanted.size, wanted.holder)
        self.transfer.pursue(self.supply.wanted, self._peers())
        self._idle_at = self._digests() if self._idle else None

    def _prune(self, keep: frozenset[BlobId]) -> None:
        self.transfer.keep_only(keep)
        self._emit(Prune(self.study.id, keep))

    def _drop_overtaken(self) -> None:
        """A site that fails to catch up, or mixes too slowly, would fill its disk with trying."""
        if self.supply.mixing is not None:
            return
        study, own = self.study, self.rounds.position.round
        ahead = range(study.newest_round - 1, own + KEPT_ROUNDS + 1, -1)
        reached = next((n for n in ahead if len(study.signers(n)) >= study.quorum), 0)
        if (passed := range(own + 2, reached + 1 - KEPT_ROUNDS)) and passed != self._dropped:
            self._dropped = passed
            self.rounds.stop_training()
            self._prune(frozenset(self._published(passed)) | self.supply.consulted)

    @property
    def _idle(self) -> bool:
        busy = self.supply.wanted or self.supply.mixing is not None or self._relaying
        return self.rounds.state == "done" and not busy

    def _digests(self) -> tuple[int, int]:
        digests, study = self._ledger.digests, self.study.id
        return digests[work(study)], digests[decisions(study)]

    def rest(self) -> None:
        """Instead of `advance`, while the study is closed at this site."""
        self.rounds.stop_training()
        self.attendance.forget_silences()

    def _published(self, but_for: range = range(0)) -> dict[BlobId, Wanted]:
        """The blobs that recent records name: all that is worth keeping, or passing on."""
        study, plan, position = self.study, self.study.plan, self.rounds.position
        dense = plan.layout.dense_bytes
        blobs = {position.base: Wanted(dense, self._me)}
        if position.best:
            blobs[position.best.model] = Wanted(dense, self._me)
        # Masked deltas are large, and a site that is further behind fetches the model.
        kept = 1 if study.masked else KEPT_ROUNDS
        numbers = [
            n for n in range(position.round - kept, study.newest_round + 1) if n not in but_for
        ]
        for number in study.tallies.keys() & numbers:
            offers = study.tallies[number].offers
            blobs |= {offer.body.footing.base: Wanted(dense, s) for s, offer in offers.items()}
        recent = [update for number in numbers for update in study.rounds.get(number, {}).values()]
        # However long all have abstained since, a site that returns needs the last real round.
        for update in *(study.updates_of(position.derivation) or ()), *recent:
            blobs[update.body.base] = Wanted(dense, update.author)
            delta = update.body.delta
            if delta.id not in blobs or delta.size > blobs[delta.id].size:
                blobs[delta.id] = Wanted(delta.size, update.author)
        blobs |= {final.body.model: Wanted(dense, site) for site, final in study.finals.items()}
        blobs[plan.first_model] = Wanted(dense, study.proposer)
        blobs[plan.fixed.id] = Wanted(plan.fixed.size, study.proposer)
        return blobs

    def _peers(self) -> list[SiteId]:
        return [peer for peer in self._links if peer in self.study.members]
