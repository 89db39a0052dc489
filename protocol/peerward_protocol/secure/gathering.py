"""Whom a site masks with, which updates it would sum, and whom it must still wait for."""

from peerward_protocol.attendance import Attendance
from peerward_protocol.deadline import Deadline
from peerward_protocol.gathering import Gathering, Turnout
from peerward_protocol.records import Record, Update
from peerward_protocol.secure.records import Footing
from peerward_protocol.secure.tally import Partners
from peerward_protocol.study import Study
from peerward_protocol.supply import Supply
from peerward_protocol.values import SiteId


class SecureGathering(Gathering):
    def __init__(self, me: SiteId, study: Study, supply: Supply, attendance: Attendance) -> None:
        super().__init__(me, study, supply, attendance)
        self._offers_due = Deadline(study, lambda number: study.tally(number).offers.keys())

    def live(self) -> set[SiteId]:
        return {s for s in self._study.trainers if s == self._me or self._attendance.alive(s)}

    def circle(self, number: int, footing: Footing) -> set[SiteId]:
        """The sites that can still be in a sum with the updates so far. None, if too few."""
        study, tally = self._study, self._study.tally(number)
        sites = (study.trainers | study.rounds[number].keys()) - study.abstained[number]
        sites -= {site for site, offer in tally.offers.items() if offer.body.footing != footing}
        for update in study.sound(number):
            partners = tally.partners(update)
            if partners and partners[update.author].body.footing == footing:
                sites &= partners.keys()
        return sites if len(sites) >= footing.threshold else set()

    def partners(self, number: int, footing: Footing) -> tuple[Partners, list[SiteId]]:
        """The offers to mask with, and the sites whose offers must be waited for."""
        circle, offers = self.circle(number, footing), self._study.tally(number).offers
        used = self._offers_due.share_used(number, self._attendance.now)
        silent = (circle & self._study.trainers) - offers.keys() - {self._me}
        expected = [s for s in silent if self._attendance.expected(s, number)]
        partners = {site: offer for site, offer in offers.items() if site in circle}
        if len(partners) < footing.threshold:
            return partners, sorted(expected or silent)
        return partners, sorted(site for site in expected if self._in_time(site, used))

    def survivors(
        self, number: int, footing: Footing, own_to_come: bool, among: set[SiteId], fewest: int
    ) -> Turnout:
        """The masked deltas that are here. No time limit holds while they are too few."""
        study, attendance, tally = self._study, self._attendance, self._study.tally(number)
        updates: list[Record[Update]] = []
        coming, arriving = set(), set()
        for site in sorted(self.circle(number, footing) & among):
            update = study.rounds[number].get(site)
            if update is None or (partners := tally.partners(update)) is None:
                due = own_to_come if site == self._me else attendance.expected(site, number)
                coming |= {site} if due else set()
            elif update.id in study.faults or not partners:
                continue
            elif self._supply.has_delta(update):
                updates.append(update)
            elif self._supply.arriving(update):
                arriving.add(site)
            elif site != self._me and attendance.offers(site, number):
                coming.add(site)
        used, enough = self.time_used(number), len(updates) >= fewest
        expected = {site for site in coming if not enough or self._in_time(site, used)} | arriving
        return Turnout(updates, {update.author for update in updates}, sorted(expected))
