"""Between noise and epsilon, by Opacus's PRV accountant."""

import math
import warnings
from collections.abc import Sequence
from functools import cache

from opacus.accountants import PRVAccountant
from scipy.optimize import brentq

from peerward_protocol.errors import InputError
from peerward_protocol.noise import Price, count_epsilon, sampling, summary_multiplier
from peerward_protocol.settings import StudySettings

Mechanism = tuple[float, float, int]
"""A Gaussian one: its noise multiplier, its sampling rate, and how often it runs."""

SLACK = 0.004
"""The accountant's error as a share of epsilon. It is added, so that the result is a bound."""
KNOTS = 5
_TOLERANCE = 2e-3


def epsilon_of(mechanisms: Sequence[Mechanism], delta: float, about: float) -> float:
    accountant = PRVAccountant()
    accountant.history = list(mechanisms)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the logarithm of zero at a rate of one, and the like
        return float(accountant.get_epsilon(delta, eps_error=SLACK * about))


def mechanisms_of(
    settings: StudySettings, patients: int, multiplier: float, updates: int
) -> list[Mechanism]:
    drawn = sampling(settings, patients)
    steps = (multiplier, drawn.rate, drawn.steps * updates)
    if settings.privacy.level == "site":
        return [steps]
    return [(summary_multiplier(settings, patients, multiplier), 1.0, 1), steps]


def price_of(settings: StudySettings, patients: int) -> Price:
    """The least noise with which all the plan's rounds stay within its epsilon."""
    privacy, rounds = settings.privacy, settings.training.rounds
    assert privacy.epsilon is not None
    counting, target = count_epsilon(privacy), privacy.epsilon

    @cache
    def spent(log_multiplier: float, updates: int = rounds) -> float:
        mechanisms = mechanisms_of(settings, patients, math.exp(log_multiplier), updates)
        return counting + epsilon_of(mechanisms, privacy.delta, target)

    def excess(log_multiplier: float) -> float:
        return math.log(spent(log_multiplier) / target)

    try:
        # From a guess on the safe side, as the accountant is slow where the noise is far too low.
        drawn = sampling(settings, patients)
        high = math.log(1 + 6 * drawn.rate * math.sqrt(drawn.steps * rounds) / target)
        while excess(high) > 0:
            high += 0.3
        while excess(high - 0.3) <= 0:
            high -= 0.3
        found = brentq(excess, high - 0.3, high, xtol=_TOLERANCE / 2)
        while excess(found) > 0:
            found += _TOLERANCE
        knots = sorted({1, *(math.ceil(rounds * (k + 1) / KNOTS) for k in range(KNOTS - 1))})
        curve = {updates: spent(found, updates) for updates in knots if updates < rounds}
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"The privacy of these settings cannot be accounted for ({error}) Propose fewer"
            " rounds or epochs, or a larger batch_size or delta."
        ) from error
    return Price(multiplier=math.exp(found), spent={0: counting, **curve, rounds: spent(found)})
