"""What both round machines do: train from the base, publish, wait, mix, and at the end agree.

It keeps almost no state of its own. After every event, `advance` looks at the study's records,
the blobs held and the site's position, and does what follows from them. So a restart, a lost
message and a late one all take the ordinary path.
"""

from abc import ABC, abstractmethod
from typing import Literal

from peerward_protocol.attendance import Attendance
from peerward_protocol.best_round import Best, improves
from peerward_protocol.deadline import FINISH_AT
from peerward_protocol.effects import (
    Emit,
    FinishTraining,
    Outcome,
    Position,
    StopTraining,
    StorePosition,
    Train,
)
from peerward_protocol.ending import Ending
from peerward_protocol.events import Trained
from peerward_protocol.gathering import Gathering
from peerward_protocol.plan import Blob
from peerward_protocol.records import Abstention, Derivation, Publish, Update
from peerward_protocol.secure.records import Masking
from peerward_protocol.study import Study
from peerward_protocol.supply import RETRY_AFTER, Supply
from peerward_protocol.values import BlobId, SiteId

LONGEST_REST = 240.0
MODEL_LOST = (
    "No site in reach has the study's model. It ends once one that has it returns, or is restored"
    " from a backup."
)

State = Literal["proposed", "running", "waiting", "paused", "done", "left", "failed"]


class Rounds(ABC):
    def __init__(
        self,
        me: SiteId,
        study: Study,
        position: Position,
        supply: Supply,
        attendance: Attendance,
        publish: Publish,
        emit: Emit,
    ) -> None:
        self.position = position
        self.state: State = "running"
        self.waiting_for: list[SiteId] = []
        self.trouble: str | None = None
        self.why_waiting: str | None = None
        """What holds this site up, if it is not other sites' work."""
        self._me = me
        self._study = study
        self._supply = supply
        self._attendance = attendance
        self._publish = publish
        self._emit = emit
        self._gathering = Gathering(me, study, supply, attendance)
        self._ending = Ending(me, study, supply, attendance, publish, self._settle_on)
        self._training = self._hurried = False
        self._retry_at, self._rest = 0.0, RETRY_AFTER

    def advance(self) -> None:
        self.state, self.waiting_for, self.why_waiting = "running", [], None
        study, position, proposer = self._study, self.position, self._study.proposer
        ready = self._supply.has_blob(study.plan.fixed.id, study.plan.fixed.size, proposer)
        ready &= self._supply.has_model(position.base, position.derivation, proposer)
        if position.round > study.last_round or self._ending.result():
            self._end()
            if self._supply.is_lost(self.position.base):
                self.why_waiting = MODEL_LOST
        else:
            self._play(ready)
        if self.done:
            self.state, self.waiting_for = "done", []
        elif self._resting or self._supply.trouble:
            self.state = "failed"

    def hold(self, waiting_for: set[SiteId], why: str) -> None:
        """Instead of `advance`, while this site may sign nothing."""
        self.stop_training()
        self.state, self.waiting_for = "waiting", sorted(waiting_for - {self._me})
        self.why_waiting = why

    @abstractmethod
    def _play(self, ready: bool) -> None:
        """Do what follows in the round under way. `ready` is whether its base is here."""

    @abstractmethod
    def _offer_delta(self, result: Trained) -> None:
        """Take what this round's training gave."""

    def _end(self) -> None:
        self._wait_for(self._ending.advance(self.position))

    @property
    def done(self) -> bool:
        """The sites have agreed on this site's model, and it is here."""
        study, model = self._study, self.position.base
        return (
            self.position.round > study.last_round
            and self._ending.agreed(model)
            and self._supply.holds_all(model, study.plan.fixed.id)
        )

    @property
    def _due(self) -> bool:
        study = self._study
        return self._me in study.trainers and not study.has_signed(self._me, self.position.round)

    @property
    def _gives_up(self) -> bool:
        lost = self.position.derivation and self._supply.is_lost(self.position.base)
        return self._out_of_patience or bool(lost)

    @property
    def _out_of_patience(self) -> bool:
        """Early stopping needs no agreement: once all abstain, the rounds that remain are empty."""
        patience, best = self._study.plan.settings.exchange.patience, self.position.best
        # A model is scored in the round after its own, so the last one is still unjudged.
        return bool(patience and best and self.position.round - 2 - best.round >= patience)

    @property
    def _resting(self) -> bool:
        """Between tries at training. During one, the others wait for this site as usual."""
        return self.trouble is not None and not self._training

    def trained(self, result: Trained) -> None:
        if not self._training or result.round != self.position.round:
            return
        self._training, self.trouble, self._rest = False, None, RETRY_AFTER
        study, number, validation = self._study, result.round, result.validation
        if study.has_signed(self._me, number):
            return
        if result.delta is None:
            self._publish(Abstention(study=study.id, round=number, validation=validation), 0)
        else:
            self._offer_delta(result)

    def _update(self, result: Trained, delta: Blob, masking: Masking | None = None) -> Update:
        return Update(
            study=self._study.id,
            round=result.round,
            base=self.position.base,
            derivation=self.position.derivation,
            delta=delta,
            samples=self._samples(result),
            loss=result.loss,
            seconds=result.seconds,
            validation=result.validation,
            masking=masking,
        )

    def _samples(self, result: Trained) -> int:
        return min(result.samples, self._study.approved[self._me].samples)

    def training_failed(self, number: int, reason: str | None) -> None:
        """The others go on without this site, which tries again at growing intervals."""
        if number == self.position.round:
            self._training, self.trouble = False, reason
            if reason:
                self._retry_at = self._attendance.now + self._rest
                self._rest = min(2 * self._rest, LONGEST_REST)

    def stop_training(self) -> None:
        if self._training:
            self._training = False
            self._emit(StopTraining(self._study.id))

    @property
    def skipped(self) -> int:
        """The last round for which the others should not wait for this site's update."""
        for number in range(self._study.newest_round, self.position.round - 2, -1):
            own = self._study.rounds[number].get(self._me)
            if own and not self._supply.holds(own):  # lost, so they cannot fetch it from here
                return number
        return self.position.skipped

    def _wait_for(self, sites: list[SiteId]) -> None:
        self.waiting_for = sites
        if sites and not any(map(self._attendance.alive, sites)):
            self.state = "waiting"

    def _train(self) -> None:
        study, number = self._study, self.position.round
        if not self._training and self._attendance.now >= self._retry_at:
            self._training, self._hurried = True, False
            self._emit(Train(study.id, number, self.position.base, self._residual()))
        if self._training and not self._hurried and self._gathering.time_used(number) >= FINISH_AT:
            self._hurried = True
            self._emit(FinishTraining(study.id))

    def _residual(self) -> BlobId | None:
        previous = self._study.rounds[self.position.round - 1].get(self._me)
        return previous.body.delta.id if previous else None

    def _settle_on(self, model: BlobId, derivation: Derivation) -> None:
        self._move(self._study.last_round, model, derivation)

    def _move(
        self,
        number: int,
        model: BlobId,
        derivation: Derivation,
        passed_over: frozenset[SiteId] = frozenset(),
    ) -> None:
        """Round `number` is over here, and has led to this model."""
        if self._supply.mixing is not None:
            return  # moving prunes blobs that the mix may be reading
        self.stop_training()
        study = self._study
        # A restored site may jump to a round that it has signed, over one that it has not.
        passed = range(number, min(number, self.position.round) - 1, -1)
        unsigned = (each for each in passed if not study.has_signed(self._me, each))
        skipped = next(unsigned, self.position.skipped)
        self.position = Position(
            round=number + 1, base=model, derivation=derivation, skipped=skipped, best=self._best()
        )
        sites = (study.trainers | study.rounds[number].keys()) - passed_over
        outcomes = {site: self._outcome(site, number) for site in sites}
        self._gathering.late = {site for site in sites if outcomes[site] == "late"}
        self._emit(StorePosition(study.id, self.position, outcomes))
        if number == study.last_round:
            self.trouble = None

    def _best(self) -> Best | None:
        """With the base that is about to be left, on which the others have now reported."""
        scored, best, number = self._study.validation, self.position.best, self.position.round - 1
        if improves(scored[number], scored[best.round] if best else {}):
            return Best(round=number, model=self.position.base)
        return best

    def _outcome(self, site: SiteId, number: int) -> Outcome:
        study, derivation = self._study, self.position.derivation
        if (update := study.rounds[number].get(site)) is None:
            return "abstained" if site in study.abstained[number] else "late"
        if update.id in derivation:
            return "clipped" if site in self._supply.clipped(derivation) else "mixed"
        return study.faults.get(update.id, "late")
