"""The round machine under secure aggregation: offer, train, mask, vote, unmask.

Every round has one outcome for all, a sum or none, so all sites go through the same models.
"""

from collections import Counter

from peerward_protocol.attendance import Attendance
from peerward_protocol.effects import Emit, Outcome, Position
from peerward_protocol.ending import Ending
from peerward_protocol.errors import InputError
from peerward_protocol.events import Masked, Offered, Trained
from peerward_protocol.identity import Identity
from peerward_protocol.records import Abstention, Derivation, Publish
from peerward_protocol.rounds import Rounds
from peerward_protocol.secure.contribution import Contribution
from peerward_protocol.secure.gathering import SecureGathering
from peerward_protocol.secure.records import Footing
from peerward_protocol.secure.retry import retry_of
from peerward_protocol.secure.sharing import sealing_keys
from peerward_protocol.secure.supply import SecureSupply
from peerward_protocol.secure.voting import Voting
from peerward_protocol.study import Study
from peerward_protocol.values import BlobId, SiteId

GARBAGE_IN_A_ROW = 2
BROKEN = (
    "The sums of two rounds in a row were garbage, so one of the sites is broken, and the masks"
    " hide which. The model is unharmed. The others go on once the suspect has run"
    " `peerward study leave`. If it will not, propose a new study without it."
)
TOO_FEW = (
    "Too few sites remain of a sum that was unmasked in vain, and a sum with other sites could give"
    " away one site's update. The model is unharmed, but the study is over. Propose a new one."
)


class _Ending(Ending):
    def _mix_again(self, position: Position) -> bool:
        """A late update stays out: a second sum with it would give it away."""
        return False


class SecureRounds(Rounds):
    _supply: SecureSupply
    _gathering: SecureGathering

    def __init__(
        self,
        identity: Identity,
        study: Study,
        position: Position,
        supply: SecureSupply,
        attendance: Attendance,
        publish: Publish,
        emit: Emit,
    ) -> None:
        me, keys = identity.site, sealing_keys(identity, study.id)
        super().__init__(me, study, position, supply, attendance, publish, emit)
        self._gathering = SecureGathering(me, study, supply, attendance)
        self._ending = _Ending(me, study, supply, attendance, publish, self._settle_on)
        self._voting = Voting(me, keys, study, supply, self._gathering, publish)
        self._own: Contribution | None = None

    def take(self, event: Offered | Masked) -> None:
        if self._own:
            self._own.take(event)

    def training_failed(self, number: int, reason: str | None) -> None:
        super().training_failed(number, reason)
        if self._own and self._own.number == number:
            self._own.drop_delta()

    def advance(self) -> None:
        super().advance()
        if self.position.round <= self._study.last_round and (why := self._dead_end()):
            self.state, self.trouble, self.waiting_for = "failed", why, []
        elif self.trouble in (BROKEN, TOO_FEW):
            self.trouble = None

    def _end(self) -> None:
        if self._ending.result() or not self._catch_up():
            super()._end()

    def _play(self, ready: bool) -> None:
        study, position = self._study, self.position
        if self._conclude() or self._catch_up() or self._dead_end() or study.abandoned:
            return
        samples = sum(study.approved[site].samples for site in study.holders)
        footing = Footing(base=position.base, threshold=study.needed, samples=samples)
        due = self._due and self._me in self._gathering.circle(position.round, footing)
        waited = self._contribute(footing, ready) if due else []
        able = {site for site in study.trainers - {self._me} if self._attendance.able(site)}
        able |= set() if self._resting else {self._me}
        due = due and self._due and not self._resting
        voters = self._voting.advance(position.round, footing, due, able)
        self._wait_for(waited or sorted(voters - {self._me}))
        if self.waiting_for and able.isdisjoint(self.waiting_for):
            self.state = "waiting"

    def _contribute(self, footing: Footing, ready: bool) -> list[SiteId]:
        """Gives the sites whose offers hold this site's update back."""
        study, number = self._study, self.position.round
        if self._own is None or (self._own.number, self._own.footing) != (number, footing):
            self.stop_training()
            self._own = Contribution(study, number, footing, self._emit)
        own, tally = self._own, study.tally(number)
        if self._me in tally.signers | tally.voided:
            self.stop_training()
            return []
        if self._gives_up:
            self._publish(Abstention(study=study.id, round=number), 0)
            return []
        if self._me not in tally.offers and (offer := own.offer()):
            self._publish(offer, 0)
        partners, expected = self._gathering.partners(number, footing)
        if own.trained is None:
            if ready:
                self._train()
            return []
        if not own.begun_masking and (expected or len(partners) < footing.threshold):
            return expected
        if self._me in partners and (masked := own.masked(partners, self._samples(own.trained))):
            update = self._update(own.trained, masked.delta, masked.masking)
            try:
                self._publish(update, own.trained.patients)
            except InputError as withheld:
                self.training_failed(number, str(withheld))
        return []

    def _offer_delta(self, result: Trained) -> None:
        if self._own:
            self._own.trained = result

    def _residual(self) -> BlobId | None:
        """Momentum from an update that was in no sum would push a model that never had it."""
        previous = self._study.rounds[self.position.round - 1].get(self._me)
        return super()._residual() if previous and previous.id in self.position.derivation else None

    def _conclude(self) -> bool:
        """End this site's round, if its outcome is known. True while that is under way."""
        study, position = self._study, self.position
        if study.is_void(position.round):
            self._move(position.round, position.base, position.derivation)
            return True
        chosen = study.certified(position.round)
        if chosen is None or (self._vouched() and not all(map(self._supply.holds, chosen.updates))):
            return False
        if model := self._supply.mix_of(chosen.updates):
            self._move(position.round, model, chosen.derivation)
        return model is not None or self._supply.mixing is not None

    def _catch_up(self) -> bool:
        """Go to where most of the sites are. True while that is under way."""
        if not (vouched := self._vouched()):
            return False
        number, model, holder = vouched
        derivation = self._derivation_before(number)
        if self._supply.has_model(model, derivation, holder):
            self._move(number - 1, model, derivation)
        elif self._supply.is_lost(model):
            return False
        self.waiting_for = [holder]
        return True

    def _vouched(self) -> tuple[int, BlobId, SiteId] | None:
        """The newest round and base that a majority name, if this site is not there."""
        study, position = self._study, self.position
        for number in study.last_round + 1, *study.tallied(study.last_round, position.round):
            named = {site: final.body.model for site, final in study.finals.items()}
            if number <= study.last_round:
                named = {s: o.body.footing.base for s, o in study.tally(number).offers.items()}
            for model, count in Counter(named.values()).most_common(1):
                if 2 * count > len(study.holders):
                    others = (s for s in named if named[s] == model and s != self._me)
                    holder = max(others, key=lambda site: (self._attendance.alive(site), site))
                    there = (number, model) == (position.round, position.base)
                    return None if there else (number, model, holder)
        return None

    def _derivation_before(self, number: int) -> Derivation:
        study = self._study
        sums = (study.certified(n) for n in study.tallied(number - 1) if not study.is_void(n))
        return chosen.derivation if (chosen := next(sums, None)) else ()

    def _dead_end(self) -> str | None:
        """Why going on would only use up the rounds, if it would."""
        study, number = self._study, self.position.round
        if all(map(self._spoilt, range(number - GARBAGE_IN_A_ROW, number))):
            return BROKEN
        hopeless = retry_of(study, self._me, number, self.position.base).is_hopeless(study)
        return TOO_FEW if hopeless and not study.certified(number) else None

    def _spoilt(self, number: int) -> bool:
        """Its sum was garbage, and no site that dealt or released a share of it has left."""
        study, tally = self._study, self._study.tally(number)
        found = len(tally.found_garbage) > len(study.holders) - study.needed_in(number)
        if not (found and study.is_void(number) and (chosen := study.certified(number))):
            return False
        dealers = {origin.dealer for origin, _ in chosen.secrets.values()}
        return dealers | tally.released.keys() <= study.trainers

    def _outcome(self, site: SiteId, number: int) -> Outcome:
        outcome = super()._outcome(site, number)
        return "void" if self._study.is_void(number) and outcome != "abstained" else outcome
