"""After the last round: count late updates, and agree on the result."""

from collections.abc import Callable

from peerward_protocol.attendance import Attendance
from peerward_protocol.effects import Position
from peerward_protocol.records import Derivation, Final, Record
from peerward_protocol.study import Study
from peerward_protocol.supply import Supply, derivation_of
from peerward_protocol.values import BlobId, SiteId


class Ending:
    def __init__(
        self,
        me: SiteId,
        study: Study,
        supply: Supply,
        attendance: Attendance,
        publish: Callable[[Final, int], None],
        settle_on: Callable[[BlobId, Derivation], None],
    ) -> None:
        self._me = me
        self._study = study
        self._supply = supply
        self._attendance = attendance
        self._publish = publish
        self._settle_on = settle_on
        self._since: tuple[BlobId, float] | None = None

    def agreed(self, model: BlobId) -> bool:
        study = self._study
        if closing := study.closing():
            return closing.body.model == model
        signed = any(final.body.model == model for final in study.finals.values())
        return signed and not study.undecided and not study.dissenting(model)

    def advance(self, position: Position) -> list[SiteId]:
        """Gives the sites that are waited for."""
        study, now = self._study, self._attendance.now
        if result := self.result():
            return self._take(result, position)
        if self._since is None or self._since[0] != position.base:
            self._since = position.base, now
        overdue = now - self._since[1] >= 60 * study.plan.settings.exchange.linger_minutes
        if overdue and self._me in study.trainers and (backed := study.backed()):
            self._sign(backed.body.model, backed.body.derivation, closed=True)
        elif not self._mix_again(position) and self._me in study.trainers:
            own = study.finals.get(self._me)
            if own is None or own.body.model != position.base:
                self._sign(position.base, position.derivation, closed=False)
        return study.dissenting(position.base)

    def result(self) -> Record[Final] | None:
        """The model that was closed on, or else the one that every trainer has signed."""
        study = self._study
        if not study.finals:
            return None
        final = study.closing() or study.finals.get(min(study.trainers, default=""))
        return final if final and self.agreed(final.body.model) else None

    def _mix_again(self, position: Position) -> bool:
        """Hold to the mix of all the last round's updates that can be had. True while changing."""
        study, supply = self._study, self._supply
        sound = study.sound(study.last_round)
        here = [update for update in sound if supply.has_update(update)]
        lost = {update.id for update in sound if not supply.holds(update)} & {*position.derivation}
        if not all(supply.despairs_of(study.updates[update]) for update in lost):
            return False
        if here:
            if derivation_of(here) == position.derivation:
                return False
            if model := supply.mix_of(here):
                self._settle_on(model, derivation_of(here))
            return True
        # With no update to go by, any site's model is as good as another's.
        finals = [f for f in study.finals.values() if not supply.is_lost(f.body.model)]
        lowest = min(finals, key=lambda final: final.body.model, default=None)
        if lowest and (lowest.body.model < position.base or supply.is_lost(position.base)):
            self._take(lowest, position)
        return False

    def _take(self, final: Record[Final], position: Position) -> list[SiteId]:
        result = final.body
        if not self._supply.has_model(result.model, result.derivation, final.author):
            return [final.author]
        if position.round <= self._study.last_round or position.base != result.model:
            self._settle_on(result.model, result.derivation)
        return []

    def _sign(self, model: BlobId, derivation: Derivation, closed: bool) -> None:
        previous = self._study.finals.get(self._me)
        serial = previous.body.serial + 1 if previous else 0
        final = Final(
            study=self._study.id, model=model, derivation=derivation, serial=serial, closed=closed
        )
        self._publish(final, 0)
