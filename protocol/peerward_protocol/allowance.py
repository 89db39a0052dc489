"""A token bucket on the protocol's own time."""

import math
from dataclasses import dataclass


@dataclass
class Allowance:
    """Anything may be spent while something is left, and the debt is then waited off."""

    rate: float = math.inf
    saved_seconds: float = 1.0
    _clear_at: float = -math.inf

    def wait(self, now: float) -> float:
        """The seconds until something is left."""
        return max(0.0, self._clear_at - now)

    def spend(self, amount: float, now: float) -> None:
        self._clear_at = max(self._clear_at, now - self.saved_seconds) + amount / self.rate
