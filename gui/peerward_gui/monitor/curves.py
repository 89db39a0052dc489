"""A study's loss and AUC by site, kept up to date from only its latest rounds."""

from typing import Any, Literal

Measure = Literal["loss", "auc"]
Series = dict[str, tuple[list[int], list[float]]]
"""By a site's key: rounds, and values."""

STILL_CHANGING = 3
"""A round's validation scores come with the next round's updates, and a site may be late."""


class Curves:
    def __init__(self, study: str) -> None:
        self.study = study
        self.since = 0
        """The round to ask from next."""
        self._rounds: dict[int, dict[str, Any]] = {}

    def take(self, reply: dict[str, Any]) -> bool:
        """Of the answer to asking from `since`. Whether anything is new."""
        known = sum(e["points"] for number, e in self._rounds.items() if number < self.since)
        new = {e["round"]: e for e in reply["history"] if self._rounds.get(e["round"]) != e}
        self._rounds |= new
        newest = max(self._rounds, default=0)
        self.since = max(0, newest - STILL_CHANGING) if known == reply["earlier"] else 0
        return bool(new)

    def series(self, measure: Measure) -> Series:
        found: Series = {}
        for number in sorted(self._rounds):
            for site, value in self._rounds[number][measure].items():
                if value is not None:
                    rounds, values = found.setdefault(site, ([], []))
                    rounds.append(number)
                    values.append(value)
        return found
