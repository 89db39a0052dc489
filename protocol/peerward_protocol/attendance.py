"""Which sites of a study are worth waiting for."""

from collections.abc import Callable

from peerward_protocol.records import Presence, Record
from peerward_protocol.values import SiteId

ABSENT_AFTER = 30.0
KNOWN_BOOTS = 100


class Attendance:
    """Every site gets the benefit of the doubt at first, so that a restart skips nobody."""

    def __init__(self, attending: Callable[[SiteId], bool], now: float) -> None:
        self.now = now
        self.latest: dict[SiteId, Record[Presence]] = {}
        self._attending = attending
        self._heard: dict[SiteId, float] = {}
        self._beats: dict[SiteId, dict[str, int]] = {}

    def hear(self, record: Record[Presence]) -> None:
        """Beats are counted from each boot, so a replayed one shows nothing, and no clock does."""
        beats = self._beats.setdefault(record.author, {})
        if record.body.beat > beats.get(record.body.boot, -1):
            beats[record.body.boot] = record.body.beat
            if len(beats) > KNOWN_BOOTS:
                del beats[next(iter(beats))]
            self._heard[record.author] = self.now
            self.latest[record.author] = record

    def forget_silences(self) -> None:
        """They say nothing of the others if it was this site that was not listening."""
        self._heard.clear()

    def alive(self, site: SiteId) -> bool:
        heard = self._heard.setdefault(site, self.now)
        return self.now - heard < ABSENT_AFTER or self._attending(site)

    def offers(self, site: SiteId, number: int) -> bool:
        """Whether the site's update for this round, if it signs one, can be had."""
        said = self.latest.get(site)
        return self.alive(site) and not (said and said.body.skipped >= number)

    def expected(self, site: SiteId, number: int) -> bool:
        """Whether the site's update for this round is still to come."""
        return self.offers(site, number) and self.able(site)

    def able(self, site: SiteId) -> bool:
        said = self.latest.get(site)
        return self.alive(site) and not (said and said.body.stalled)
