"""The mechanisms of differential privacy, as they follow from a plan and a site's approval.

Nothing here depends on a site's data except through the count that it published, so anyone can
work out from the records how much noise a site owes.
"""

import math
from dataclasses import dataclass

from peerward_protocol.privacy_settings import PrivacySettings, smallest_sum
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import Value

COUNT_SHARE = 0.03
"""Of epsilon, for the number of patients. It adds to the rest, which depends on its outcome."""
SUMMARY_COST = 1 / 8
"""What the one summary of a site's patients costs, against all of its training steps."""


@dataclass(frozen=True)
class Sampling:
    rate: float
    """The chance that a patient is in a step."""
    steps: int
    """In a round."""


def sampling(settings: StudySettings, patients: int) -> Sampling:
    """A whole site is one step, in which it always takes part."""
    if settings.privacy.level == "site":
        return Sampling(1.0, 1)
    rate = min(1.0, settings.training.batch_size / patients)
    return Sampling(rate, round(settings.training.local_epochs / rate))


def count_epsilon(privacy: PrivacySettings) -> float:
    return COUNT_SHARE * (privacy.epsilon or 0) if privacy.level == "patient" else 0.0


def noised_count(privacy: PrivacySettings, patients: int, draws: tuple[float, float]) -> int:
    """The count that a site publishes, given two secret, uniform draws from (0, 1].

    The difference of two geometric numbers is the Laplace noise of whole numbers.
    """
    if privacy.level == "site":
        return 1
    up, down = (math.floor(-math.log(draw) / count_epsilon(privacy)) for draw in draws)
    return max(1, patients + up - down)


def summary_multiplier(settings: StudySettings, patients: int, multiplier: float) -> float:
    drawn = sampling(settings, patients)
    steps = drawn.steps * settings.training.rounds
    return multiplier / (drawn.rate * math.sqrt(steps * SUMMARY_COST))


def noise_makers(privacy: PrivacySettings, sites: int) -> int:
    """How many sites' shares make up the whole noise: those that a coalition cannot take away.

    None, if it is so large that by lying it could have two sums unmasked.
    """
    if not privacy.shares_noise:
        return 1
    return (
        smallest_sum(sites) - privacy.colluders if privacy.colluders <= most_colluders(sites) else 0
    )


def most_colluders(sites: int) -> int:
    least = smallest_sum(sites)
    return min(least, 2 * least - sites) - 1


class Price(Value):
    """What a site must add for a plan's epsilon, and what it has spent as the rounds go by."""

    multiplier: float
    """The noise's standard deviation, in units of what one patient, or one site, can change."""
    spent: dict[int, float]
    """Epsilon after so many updates, for a few numbers from none to the plan's rounds."""

    def after(self, updates: int) -> float:
        """An upper bound. Any updates beyond the plan's count as the start of another study."""
        whole, rest = divmod(updates, max(self.spent))
        part = min(epsilon for known, epsilon in self.spent.items() if known >= rest)
        return whole * max(self.spent.values()) + (part if rest or not whole else 0.0)


@dataclass(frozen=True)
class Noise:
    """What one round's training is told."""

    multiplier: float
    patients: int
    """The count that the site published."""
    sites: int
    """That set out to train."""
    first: bool
    """Whether this is the site's first update, which alone may carry a summary of its patients."""
