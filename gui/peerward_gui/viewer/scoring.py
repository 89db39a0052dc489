"""What the models' worker does next. The case on screen goes ahead of the worklist."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from peerward_agent.imaging.cases import Case
from peerward_agent.imaging.source import Skipped
from peerward_agent.jobs.view_requests import (
    Evidence,
    ExplainCase,
    Input,
    LoadedModel,
    PrepareInputs,
    ScoreCases,
    Verdict,
)
from peerward_gui.viewer.workers import OneAtATime, Workers
from peerward_gui.viewer.worklist import Entry, Worklist

T = TypeVar("T")
_OFFERED = 32
"""A job takes as many of these as fit into its turn."""


@dataclass(eq=False)
class Reading:
    """What the models have said of the case on screen."""

    entry: Entry
    chosen_label: int | None = None
    verdicts: dict[LoadedModel, Verdict] = field(default_factory=dict)
    evidence: dict[tuple[LoadedModel, int], Evidence | str] = field(default_factory=dict)
    """Or why there is none."""

    @property
    def label(self) -> int | None:
        """The class whose evidence is shown: the same one for both models."""
        if self.chosen_label is None and self.entry.verdict:
            return self.entry.verdict.leading
        return self.chosen_label

    def verdict(self, model: LoadedModel, main: bool) -> Verdict | None:
        return self.entry.verdict if main else self.verdicts.get(model)


def case_for(entry: Entry, model: LoadedModel) -> Case | None:
    return entry.input.case if entry.input.rendering == model.rendering.name else None


class Scorer:
    def __init__(self, workers: Workers, changed: Callable[[], None]) -> None:
        self._workers, self._turn = workers, OneAtATime(workers.start, changed)
        self._subject: Worklist | None = None
        self.trouble = ""
        """While there is any, nothing more is tried."""

    def advance(
        self, worklist: Worklist, reading: Reading | None, models: Sequence[LoadedModel]
    ) -> None:
        """The first of the models is the one that the worklist is scored by."""
        if worklist is not self._subject:
            self._subject, self.trouble = worklist, ""
        if self._turn.busy or self.trouble or not models:
            return
        if reading and not reading.entry.dropped:
            self._attend(worklist, reading, models)
        if not self._turn.busy and (waiting := worklist.waiting(models[0], _OFFERED)):
            self._work_on(worklist, waiting, models[0])

    def _attend(self, worklist: Worklist, reading: Reading, models: Sequence[LoadedModel]) -> None:
        case, label = case_for(reading.entry, models[0]), reading.label
        if case is None or label is None or reading.entry.verdict is None:
            self._work_on(worklist, [reading.entry], models[0])
            return
        for model in models:
            if not reading.verdict(model, main=model is models[0]):
                self._ask_too(reading, model, case)
                return
            if (model, label) not in reading.evidence:
                self._explain(reading, model, case, label)
                return

    def _work_on(self, worklist: Worklist, entries: list[Entry], model: LoadedModel) -> None:
        ready = {entry: case for entry in entries if (case := case_for(entry, model))}
        inputs = tuple(entry.input for entry in entries)

        def prepared(found: tuple[list[list[Input]], list[Skipped]]) -> None:
            worklist.skipped += found[1]
            for entry, cases in zip(entries, found[0], strict=False):
                worklist.prepared(entry, cases)

        def scored(verdicts: list[Verdict]) -> None:
            for entry, verdict in zip(ready, verdicts, strict=False):
                worklist.score(entry, verdict, model)

        run, folder = self._workers.models.run, self._workers.folder
        if ready:
            self._run(lambda: run(ScoreCases(model, tuple(ready.values()))), scored)
        else:
            self._run(lambda: run(PrepareInputs(inputs, model.rendering, folder())), prepared)

    def _ask_too(self, reading: Reading, model: LoadedModel, case: Case) -> None:
        self._run(
            lambda: self._workers.models.run(ScoreCases(model, (case,))),
            lambda verdicts: reading.verdicts.update({model: verdicts[0]}),
        )

    def _explain(self, reading: Reading, model: LoadedModel, case: Case, label: int) -> None:
        def keep(found: Evidence | str) -> None:
            reading.evidence[model, label] = found

        self._run(lambda: self._workers.models.run(ExplainCase(model, case, label)), keep, keep)

    def _run(
        self,
        work: Callable[[], T],
        done: Callable[[T], None],
        failed: Callable[[str], None] | None = None,
    ) -> None:
        subject = self._subject

        def halt(why: str) -> None:
            if subject is self._subject:
                self.trouble = why

        self._turn.run(work, done, failed or halt)
