"""Which sites of a study are worth waiting for."""

from collections.abc import Container

from peerward_protocol.records import Presence, Record
from peerward_protocol.values import SiteId

ABSENT_AFTER = 30.0


class Attendance:
    """Every site gets the benefit of the doubt at first, so that a restart skips nobody."""

    def __init__(self, linked: Container[SiteId], now: float) -> None:
        self.now = now
        self.latest: dict[SiteId, Record[Presence]] = {}
        self._linked = linked
        self._since = now
        self._heard: dict[SiteId, float] = {}
        self._beats: dict[tuple[SiteId, str], int] = {}

    def hear(self, record: Record[Presence]) -> None:
        """Beats are counted from each boot, so a replayed one shows nothing, and no clock does."""
        run = record.author, record.body.boot
        if record.body.beat > self._beats.get(run, -1):
            self._beats[run] = record.body.beat
            self._heard[record.author] = self.now
            self.latest[record.author] = record

    def alive(self, site: SiteId) -> bool:
        return site in self._linked or self.now - self._heard.get(site, self._since) < ABSENT_AFTER

    def expected(self, site: SiteId, number: int) -> bool:
        """Whether the site's update for this round is still to come."""
        said = self.latest.get(site)
        return self.alive(site) and not (
            said and (said.body.stalled or said.body.skipped >= number)
        )
