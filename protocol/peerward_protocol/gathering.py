"""Which updates of a round a site can count on, and whom it must still wait for."""

from dataclasses import dataclass

from peerward_protocol.attendance import Attendance
from peerward_protocol.deadline import SECOND_CHANCE, Deadline
from peerward_protocol.records import Record, Update
from peerward_protocol.study import Study
from peerward_protocol.supply import Supply
from peerward_protocol.values import SiteId


@dataclass(frozen=True)
class Turnout:
    updates: list[Record[Update]]
    """Sound, and here or on their way. One whose site is gone may be neither."""
    present: set[SiteId]
    """Their authors, and the sites that can add nothing more to the round."""
    expected: list[SiteId]
    """The others that have yet to sign, and are worth waiting for."""


class Gathering:
    def __init__(self, me: SiteId, study: Study, supply: Supply, attendance: Attendance) -> None:
        self.late: set[SiteId] = set()
        """The sites that missed this site's last mix."""
        self._me = me
        self._study = study
        self._supply = supply
        self._attendance = attendance
        self._deadline = Deadline(study, study.signers)

    def time_used(self, number: int) -> float:
        return self._deadline.share_used(number, self._attendance.now)

    def turnout(self, number: int, fetch_all: bool) -> Turnout:
        study, attendance, supply = self._study, self._attendance, self._supply
        used, signed = self.time_used(number), study.rounds[number]
        updates, present = [], set(study.abstained[number])
        for site, update in signed.items():
            offered = site != self._me and attendance.offers(site, number)
            # What a site says that it has lost covers only its latest rounds.
            offered &= not (number < study.newest_round and supply.despairs_of(update))
            coming = offered and (self._in_time(site, used) or supply.arriving(update))
            if update.id in study.faults:
                present.add(site)
                continue
            if fetch_all or not coming:
                supply.has_update(update)
            if coming or supply.holds(update):
                updates.append(update)
                present.add(site)
            elif not offered and (site == self._me or attendance.alive(site)):
                present.add(site)  # its delta is lost, and it may not sign another
        silent = study.trainers - present - signed.keys() - {self._me}
        expected = [s for s in silent if attendance.expected(s, number) and self._in_time(s, used)]
        return Turnout(updates, present, sorted(expected))

    def _in_time(self, site: SiteId, used: float) -> bool:
        return used < (SECOND_CHANCE if site in self.late else 1)
