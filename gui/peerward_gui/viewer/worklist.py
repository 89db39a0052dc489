"""The cases that are open, and their order."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from peerward_agent.imaging.disk import in_pacs
from peerward_agent.imaging.names import word
from peerward_agent.imaging.source import Skipped
from peerward_agent.imaging.tables.labels import NO_FINDING
from peerward_agent.jobs.view_requests import Input, Listing, LoadedModel, Verdict

SEARCH_SCORE = "The search's score"
Order = tuple[int, ...]
"""The classes whose highest probability a case is sorted by."""


@dataclass(eq=False, slots=True)
class Entry:
    input: Input
    origin: int
    """Its original's place in the listing."""
    standing: Verdict | None = None
    """What it is ranked by: a search's verdict, or else the model's."""
    verdict: Verdict | None = None
    dropped: bool = False


class Worklist:
    def __init__(self, title: str = "", listing: Listing | None = None) -> None:
        self.title, self.listing = title, listing or Listing([], [])
        self.search = self.listing.search
        self.entries = [
            Entry(one, at, self.search.verdicts[at] if self.search else None)
            for at, one in enumerate(self.listing.inputs)
        ]
        self.skipped: list[Skipped] = list(self.listing.skipped)
        self.scored = 0
        self._waiting = deque(self.entries)

    def waiting(self, model: LoadedModel, most: int) -> list[Entry]:
        """The next to be scored, as they were found. A PACS is not emptied for the list's sake."""
        rendering = model.rendering.name

        def due(entry: Entry) -> bool:
            remote = in_pacs(entry.input.files[0]) and entry.input.rendering != rendering
            return not (entry.verdict or entry.dropped or remote)

        while self._waiting and not due(self._waiting[0]):
            self._waiting.popleft()
        return list(filter(due, islice(self._waiting, most)))

    def prepared(self, entry: Entry, cases: Sequence[Input]) -> None:
        """None, if it cannot be read. Several, if the model takes each slice as a case."""
        if not cases:
            entry.dropped = True
            self.entries.remove(entry)
            return
        entry.input = cases[0]
        if others := [Entry(case, entry.origin) for case in cases[1:]]:
            entry.standing = None  # a search's was for the whole series
            after = self.entries.index(entry) + 1
            self.entries[after:after] = others
            self._waiting.extendleft(reversed(others))

    def score(self, entry: Entry, verdict: Verdict, model: LoadedModel) -> None:
        self.scored += entry.verdict is None
        entry.verdict = verdict
        if entry.standing is None and self.classes(model) == model.classes:
            entry.standing = verdict

    def classes(self, model: LoadedModel | None) -> tuple[str, ...]:
        """Those that the entries' standings speak of."""
        return self.search.classes if self.search else model.classes if model else ()

    def orders(self, model: LoadedModel | None) -> dict[str, Order]:
        """The ways to sort, with the one to start from first: never the most surely normal."""
        classes = self.classes(model)
        places = sorted(range(len(classes)), key=lambda at: word(classes[at]) in NO_FINDING)
        own = {SEARCH_SCORE: self.search.findings} if self.search else {}
        return own | {classes[at]: (at,) for at in places}

    def ranked(self, order: Order, containing: str = "") -> list[Entry]:
        """The most probable first, and then those that are not scored yet."""
        entries, wanted = self.entries, containing.strip().casefold()
        if wanted:
            entries = [entry for entry in entries if wanted in entry.input.name.casefold()]
        return sorted(entries, key=lambda e: -figure(e.standing, order) if e.standing else 1)


def figure(verdict: Verdict, order: Order) -> float:
    chances = verdict.probabilities
    return chances[order[0]] if len(order) == 1 else max(chances[at] for at in order)
