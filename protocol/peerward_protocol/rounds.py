"""The round machine: train from the base, publish, wait, mix, and at the end agree.

It keeps almost no state of its own. After every event, `advance` looks at the study's records,
the blobs held and the site's position, and does what follows from them. So a restart, a lost
message and a late one all take the ordinary path.
"""

from collections.abc import Callable, Sequence
from typing import Literal

from peerward_protocol.attendance import Attendance
from peerward_protocol.effects import Emit, Position, StopTraining, StorePosition, Train
from peerward_protocol.events import Trained
from peerward_protocol.records import Derivation, Final, Record, Update
from peerward_protocol.study import Study
from peerward_protocol.supply import RETRY_AFTER, Supply, derivation_of
from peerward_protocol.values import BlobId, SiteId, digest

KEPT_ROUNDS = 3
LONGEST_REST = 240.0

State = Literal["proposed", "running", "waiting", "paused", "done", "left", "failed"]


def draw_neighbours(
    updates: Sequence[Record[Update]], me: SiteId, share: float, seed: str
) -> list[Record[Update]]:
    """This site's own update, and those of a random share of the others, one at least."""
    own = [update for update in updates if update.author == me]
    others = [update for update in updates if update.author != me]
    others.sort(key=lambda update: digest(f"{seed} {me} {update.author}".encode()))
    return own + others[: max(1, int(share * len(others) + 0.5))]


class Rounds:
    def __init__(
        self,
        me: SiteId,
        study: Study,
        position: Position,
        supply: Supply,
        attendance: Attendance,
        publish: Callable[[Update | Final, int], None],
        emit: Emit,
    ) -> None:
        self.position = position
        self.state: State = "running"
        self.waiting_for: list[SiteId] = []
        self.trouble: str | None = None
        self._me = me
        self._study = study
        self._supply = supply
        self._attendance = attendance
        self._publish = publish
        self._emit = emit
        self._training = False
        self._retry_at, self._rest = 0.0, RETRY_AFTER
        self._finished_at: float | None = None

    def advance(self) -> None:
        self.state, self.waiting_for = "running", []
        plan, proposer = self._study.plan, self._study.proposer
        ready = self._supply.has_blob(plan.fixed.id, plan.fixed.size, proposer)
        ready &= self._supply.has_model(self.position.base, self.position.derivation, proposer)
        if closing := self._study.closing():
            self._take_result(closing)
        elif self.position.round > self._study.last_round:
            self._linger()
        elif self._mix():
            pass
        elif ready:
            self._train()
        else:
            self.waiting_for = [proposer]
            self.state = "running" if self._attendance.alive(proposer) else "waiting"
        if self.done:
            self.state, self.waiting_for = "done", []
        elif self._resting or self._supply.trouble:
            self.state = "failed"

    @property
    def done(self) -> bool:
        """The sites have agreed on this site's model, and it is here."""
        study, model = self._study, self.position.base
        if self.position.round <= study.last_round:
            return False
        closing = study.closing()
        agreed = closing.body.model == model if closing else not study.dissenting(model)
        signed = closing is not None or self._me in study.finals
        return agreed and signed and self._supply.holds_all(model, study.plan.fixed.id)

    @property
    def _resting(self) -> bool:
        """Between tries at training. During one, the others wait for this site as usual."""
        return self.trouble is not None and not self._training

    def trained(self, result: Trained) -> None:
        if not self._training or result.round != self.position.round:
            return
        self._training, self.trouble, self._rest = False, None, RETRY_AFTER
        if self._me not in self._study.rounds[result.round]:
            update = Update(
                study=self._study.id,
                round=result.round,
                base=self.position.base,
                derivation=self.position.derivation,
                delta=result.delta,
                samples=min(result.samples, self._study.approved[self._me].samples),
                loss=result.loss,
            )
            self._publish(update, result.patients)

    def training_failed(self, number: int, reason: str) -> None:
        """The others go on without this site, which tries again at growing intervals."""
        if number == self.position.round:
            self._training, self.trouble = False, reason
            self._retry_at = self._attendance.now + self._rest
            self._rest = min(2 * self._rest, LONGEST_REST)

    def stop_training(self) -> None:
        if self._training:
            self._training = False
            self._emit(StopTraining(self._study.id))

    @property
    def skipped(self) -> int:
        """The last round for which the others should not wait for this site's update."""
        for number in self.position.round, self.position.round - 1:
            own = self._study.rounds[number].get(self._me)
            if own and not self._supply.holds(own):  # lost, so they cannot fetch it from here
                return number
        return self.position.skipped

    def _train(self) -> None:
        number, rounds = self.position.round, self._study.rounds
        if self._training or self._me in rounds[number] or self._attendance.now < self._retry_at:
            return
        self._training = True
        previous = rounds[number - 1].get(self._me)
        residual = previous.body.delta.id if previous else None
        self._emit(Train(self._study.id, number, self.position.base, residual))

    def _mix(self) -> bool:
        """Mix the newest round that can be mixed. False if there is none yet.

        A site that has published is one round behind the quickest as a matter of course, and
        they are waiting for it. It skips only when they have really gone on without it.
        """
        study, current = self._study, self.position.round
        published = self._me in study.rounds[current]
        for number in range(study.newest_round, current + published, -1):
            updates = self._on_offer(number)
            if len(updates) >= study.quorum:
                self._mix_round(number, updates)
                return True
        updates = self._on_offer(current)
        silent = [site for site in sorted(study.members) if site not in study.rounds[current]]
        expected = [s for s in silent if s != self._me and self._attendance.expected(s, current)]
        if published:
            self.waiting_for = expected
        # A live site whose delta was lost or malformed cannot sign another, and so abstains.
        present = {update.author for update in updates} | {
            site
            for site in study.rounds[current]
            if site == self._me or self._attendance.alive(site)
        }
        if len(present) < study.quorum or not updates:
            if published and not expected:
                self.state, self.waiting_for = "waiting", sorted(study.members - present)
        elif not expected and (published or self._resting):  # it follows, if it cannot train
            self._mix_round(current, updates)
            return True
        return False

    def _on_offer(self, number: int) -> list[Record[Update]]:
        """The round's updates that are here or can be had. One whose site is gone may not be."""
        signed = [
            u for u in self._study.rounds[number].values() if u.id not in self._supply.refused
        ]
        if number > self.position.round and len(signed) < self._study.quorum:
            return []
        offered = []
        for update in signed:
            coming = update.author != self._me and self._attendance.offers(update.author, number)
            if self._share(number) == 1 or not coming:
                self._supply.has_update(update)
            if coming or self._supply.holds(update):
                offered.append(update)
        return offered

    def _share(self, number: int) -> float:
        last = number == self._study.last_round
        return 1 if last else self._study.plan.settings.exchange.neighbours

    def _mix_round(self, number: int, updates: list[Record[Update]]) -> None:
        if self._me in self._study.rounds[number]:
            seed = f"{self._study.id} {number}"
            updates = draw_neighbours(updates, self._me, self._share(number), seed)
        missing = [update.author for update in updates if not self._supply.has_update(update)]
        if missing:
            self.waiting_for = sorted(set(missing) - {self._me})
        elif model := self._supply.mix_of(updates):
            self._move(number + 1, model, derivation_of(updates))

    def _move(self, number: int, base: BlobId, derivation: Derivation) -> None:
        if self._supply.mixing is not None:
            return  # moving prunes blobs that the mix may be reading
        self.stop_training()
        published = self._me in self._study.rounds[number - 1]
        skipped = self.position.skipped if published else number - 1
        self.position = Position(round=number, base=base, derivation=derivation, skipped=skipped)
        self._emit(StorePosition(self._study.id, self.position))
        if number > self._study.last_round:
            self.trouble = self._finished_at = None

    def _linger(self) -> None:
        """Count late updates, until all have signed the same model or the plan's time is up."""
        study, position, now = self._study, self.position, self._attendance.now
        signed = study.rounds[study.last_round].values()
        here = [
            u for u in signed if u.id not in self._supply.refused and self._supply.has_update(u)
        ]
        if len(here) >= len(position.derivation) and derivation_of(here) != position.derivation:
            if model := self._supply.mix_of(here):
                self._move(position.round, model, derivation_of(here))
            return
        if self._me not in study.finals or study.finals[self._me].body.model != position.base:
            self._sign_final(closed=False)
        self.waiting_for = study.dissenting(position.base)
        if self._finished_at is None:
            self._finished_at = now
        overdue = now - self._finished_at >= 60 * study.plan.settings.exchange.linger_minutes
        if not self.waiting_for:
            return
        if overdue and study.has_quorum(position.base):
            self._sign_final(closed=True)
        elif not any(map(self._attendance.alive, self.waiting_for)):
            self.state = "waiting"

    def _sign_final(self, closed: bool) -> None:
        previous = self._study.finals.get(self._me)
        final = Final(
            study=self._study.id,
            model=self.position.base,
            derivation=self.position.derivation,
            serial=previous.body.serial + 1 if previous else 0,
            closed=closed,
        )
        self._publish(final, 0)

    def _take_result(self, closing: Record[Final]) -> None:
        result, after_last = closing.body, self._study.last_round + 1
        if not self._supply.has_model(result.model, result.derivation, closing.author):
            self.state, self.waiting_for = "waiting", [closing.author]
        elif (self.position.round, self.position.base) != (after_last, result.model):
            self._move(after_last, result.model, result.derivation)
