"""How slow work says where it is."""

from collections.abc import Callable
from contextlib import suppress

Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much is done, and how much there is in all."""


def silent(step: str, done: int, total: int) -> None:
    """The progress of work that nobody watches."""


class TimeUp(Exception):
    """Raised by a report of progress: the job should end now, with what it has."""


def unhurried(progress: Progress) -> Progress:
    """For work that must be done whole, even once time is up."""

    def report(step: str, done: int, total: int) -> None:
        with suppress(TimeUp):
            progress(step, done, total)

    return report
