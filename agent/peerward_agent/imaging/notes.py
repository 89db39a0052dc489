"""What a check has to say, gathered as it goes so that everything is reported at once."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from peerward_agent.imaging.names import printable
from peerward_agent.imaging.source import Skipped


class Cause(StrEnum):
    UNREADABLE = "unreadable"
    DAMAGED_SLICE = "damaged slice"
    NOT_FOUND = "not found"
    NO_LABEL = "no usable label"
    OTHER_SERIES = "other series"
    BLANK = "blank"
    DUPLICATE = "duplicate"
    CONFLICT = "conflicting labels"
    VIEW = "view"
    AGE = "age"
    DATE = "date"
    NOT_INDEX_EXAM = "not the index exam"


class Notes:
    def __init__(self) -> None:
        self.skipped: list[Skipped] = []
        self.causes: Counter[Cause] = Counter()
        self.warnings: list[str] = []
        self.errors: list[str] = []

    def skip(self, image: str, cause: Cause, reason: str) -> None:
        self.skipped.append(Skipped(image=printable(image), reason=printable(reason)))
        self.causes[cause] += 1

    def warn(self, text: str) -> None:
        self.warnings.append(printable(text))

    def fail(self, text: str) -> None:
        self.errors.append(printable(text))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], most: int = 3) -> str:
    listed = list(names)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
