"""The round machine where every site sees the others' updates, and mixes those that it can get."""

from collections.abc import Sequence

from peerward_protocol.events import Trained
from peerward_protocol.records import Abstention, Record, Update
from peerward_protocol.rounds import Rounds
from peerward_protocol.supply import derivation_of
from peerward_protocol.values import SiteId, digest


def draw_neighbours(
    updates: Sequence[Record[Update]], me: SiteId, share: float, seed: str
) -> list[Record[Update]]:
    """This site's own update, and those of a random share of the others, one at least."""
    own = [update for update in updates if update.author == me]
    others = [update for update in updates if update.author != me]
    others.sort(key=lambda update: digest(f"{seed} {me} {update.author}".encode()))
    return own + others[: max(1, int(share * len(others) + 0.5))]


class PlainRounds(Rounds):
    def _play(self, ready: bool) -> None:
        if not self._mix() and self._due:
            if self._gives_up:
                self._publish(Abstention(study=self._study.id, round=self.position.round), 0)
            elif ready:
                self._train()
            else:
                self._wait_for([self._study.proposer])

    def _offer_delta(self, result: Trained) -> None:
        assert result.delta
        self._publish(self._update(result, result.delta), result.patients)

    def _mix(self) -> bool:
        """Mix the newest round that can be mixed. False if there is none yet.

        A site that has signed is one round behind the quickest as a matter of course, and they
        are waiting for it. It skips only when they have really gone on without it, and then
        joins the round that they are in, if it can.
        """
        study, current = self._study, self.position.round
        signed = study.has_signed(self._me, current)
        self._gathering.time_used(current + 1)  # the others' clocks do not wait for this site
        for number in range(study.newest_round, current + signed, -1):
            if len(study.signers(number)) >= study.quorum:
                over = study.signers(number + 1) or study.has_signed(self._me, number)
                if (not over and self._skip_to(number - 1)) or self._skip_to(number):
                    return True
        turnout = self._gathering.turnout(current, self._share(current) == 1)
        if self._due and not self._resting:  # a site that cannot train follows the others
            return False
        self.waiting_for = turnout.expected
        if turnout.expected:
            return False
        if len(turnout.present) < study.quorum:
            self.state, self.waiting_for = "waiting", sorted(study.trainers - turnout.present)
            return False
        self._mix_round(current, turnout.updates)
        return True

    def _skip_to(self, number: int) -> bool:
        """After rounds in which all abstained, the model is still that of the round before."""
        study, position, source = self._study, self.position, number
        while source >= position.round and not study.rounds[source]:
            if len(study.abstained[source]) < study.quorum:
                return False
            source -= 1
        if source < position.round:
            self._move(number, position.base, position.derivation)
            return True
        turnout = self._gathering.turnout(source, fetch_all=True)
        if possible := bool(turnout.updates) and len(turnout.present) >= study.quorum:
            self._mix_round(number, turnout.updates)
        return possible

    def _share(self, number: int) -> float:
        last = number == self._study.last_round
        return 1 if last else self._study.plan.settings.exchange.neighbours

    def _mix_round(self, number: int, offered: list[Record[Update]]) -> None:
        updates = offered
        if self._me in self._study.rounds[number]:
            seed = f"{self._study.id} {number}"
            updates = draw_neighbours(offered, self._me, self._share(number), seed)
        passed_over = {update.author for update in offered} - {update.author for update in updates}
        if missing := {update.author for update in updates if not self._supply.has_update(update)}:
            self.waiting_for = sorted(missing - {self._me})
        elif not updates:
            self._move(number, self.position.base, self.position.derivation)
        elif model := self._supply.mix_of(updates):
            self._move(number, model, derivation_of(updates), frozenset(passed_over))
