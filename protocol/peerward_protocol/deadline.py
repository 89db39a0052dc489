"""A plan's time limit for a round. It runs, on this site's clock, from when a quorum is in."""

import math
from collections.abc import Callable, Sized
from statistics import fmean, median_low

from peerward_protocol.study import Study

SHORTEST_AUTO = 30.0
FINISH_AT = 0.5
"""A site that is still training stops at this share of the limit, to have the rest for sending."""
SECOND_CHANCE = 4
"""A site that missed the last round gets so many limits, or a slow line would miss them all."""


class Deadline:
    def __init__(self, study: Study, sites_in: Callable[[int], Sized]) -> None:
        self._study = study
        self._sites_in = sites_in
        self._started: dict[int, tuple[float, float]] = {}

    def share_used(self, number: int, now: float) -> float:
        if number not in self._started:
            if len(self._sites_in(number)) < self._study.needed:
                return 0
            self._started[number] = now, self._limit(number)
        start, limit = self._started[number]
        return (now - start) / limit

    def _limit(self, number: int) -> float:
        """A wary study always has one: a hostile site could otherwise keep it waiting for ever."""
        exchange, rounds = self._study.plan.settings.exchange, self._study.rounds
        wait = exchange.wait_minutes or ("auto" if exchange.wary else math.inf)
        if not isinstance(wait, str):
            return 60 * wait
        updates = (rounds[number - 1] or rounds[number]).values()
        times = [update.body.seconds for update in updates] or [0]
        believable = 3 * median_low(times)
        return max(SHORTEST_AUTO, fmean(min(time, believable) for time in times))
