"""Which peers to ask next for the records of a scope.

Most peers hold the same records, so asking all at once would only bring the same ones many times.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from peerward_protocol.values import SiteId

AT_ONCE = 3
"""Peers a second. Only one while answers are full, which would be the same from all."""
SHORTEST_PAUSE = 1.25
"""Full answers at this pace stay within what a peer may send."""
LONGEST_PAUSE = 120.0

Difference = tuple[int, int]
"""A peer's digest, and this site's."""


@dataclass(frozen=True)
class _Asked:
    about: Difference
    at: float
    pause: float


class Turns:
    """Pauses grow where asking changes nothing, as when this site refuses a peer's record."""

    def __init__(self) -> None:
        self._waiting: dict[SiteId, bool] = {}
        """In order, with whether each has said that it has more than it sent."""
        self._asked: dict[SiteId, _Asked] = {}
        self._renew_at = -math.inf
        self._left = 0

    @property
    def far_behind(self) -> bool:
        return any(self._waiting.values())

    def enter(self, peer: SiteId, has_more: bool = False) -> None:
        self._waiting[peer] = has_more or self._waiting.get(peer, False)

    def forget(self, peer: SiteId) -> None:
        self._waiting.pop(peer, None)
        self._asked.pop(peer, None)

    def take(self, now: float, difference: Callable[[SiteId], Difference | None]) -> list[SiteId]:
        """The peers to ask now."""
        if now >= self._renew_at:
            self._renew_at, self._left = now + 1, 1 if self.far_behind else AT_ONCE
        taken = []
        for peer in list(self._waiting) if self._left else ():
            if (about := difference(peer)) is None:
                self.forget(peer)
                continue
            last = self._asked.get(peer)
            pause = last.pause if last and last.about == about else SHORTEST_PAUSE
            if self._left and (last is None or now >= last.at + pause):
                del self._waiting[peer]
                self._asked[peer] = _Asked(about, now, min(2 * pause, LONGEST_PAUSE))
                self._left -= 1
                taken.append(peer)
        return taken
