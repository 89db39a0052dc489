"""All that the viewer knows, with no Qt in it. Widgets call it, and mirror it when it changes."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging.disk import in_pacs
from peerward_agent.jobs.requests import Job
from peerward_agent.jobs.view_requests import (
    Evidence,
    ListCases,
    Listing,
    ListInputs,
    LoadedModel,
    Placement,
    StartDecoder,
    Verdict,
)
from peerward_gui.viewer.models import Models, Slot, Source, Step
from peerward_gui.viewer.picture import Picture, PictureReader
from peerward_gui.viewer.scoring import Reading, Scorer, case_for
from peerward_gui.viewer.viewport import Viewport
from peerward_gui.viewer.workers import Cancellable, Start, Workers
from peerward_gui.viewer.worklist import Entry, Worklist

Study = dict[str, Any]


class Layer(NamedTuple):
    heat: NDArray[np.uint8]
    box: tuple[float, float, float, float]


class Opinion(NamedTuple):
    """One model's, of the case on screen, as far as it has come."""

    model: LoadedModel
    verdict: Verdict | None = None
    label: int | None = None
    method: str = ""
    layers: dict[int, Layer] | None = None
    """By slice of the original, the weightiest first."""
    trouble: str = ""


class Session:
    def __init__(self, home: Path, start: Start, changed: Callable[[], None]) -> None:
        self._workers, self._changed = Workers(home, start), changed
        self.models = Models(self._workers, self.advance)
        self._reader = PictureReader(self._workers, self.advance)
        self._scorer = Scorer(self._workers, self.advance)
        self.studies: list[Study] = []
        self.worklist, self.viewport = Worklist(), Viewport()
        self.reading: Reading | None = None
        self.picture: Picture | None = None
        self.listing: Step | None = None
        self.listing_trouble = ""
        self._listing_task: Cancellable | None = None
        self._scored_by: LoadedModel | None = None
        self._follow_map = self._picked = self._closed = False

    @property
    def scoring_trouble(self) -> str:
        return self.models.main.trouble or self._scorer.trouble

    @property
    def study(self) -> Study | None:
        return next((each for each in self.studies if each["id"] == self.models.source), None)

    def warm_up(self) -> None:
        run = self._workers.pictures.run
        self._workers.start(lambda _: run(StartDecoder()), lambda _: None, lambda _: None)

    def set_studies(self, studies: Sequence[Study]) -> None:
        self.studies = [study for study in studies if study["model_id"]]
        self._choose_for_now()
        self.advance()

    def choose_model(self, source: Source) -> None:
        self.models.choose(source, rehearse=not (self.worklist.entries or self.listing))

    def open_files(self, paths: Sequence[Path]) -> None:
        paths, workers = [path.absolute() for path in paths], self._workers
        model_files = [path for path in paths if path.suffix.lower() == ".safetensors"]
        if inputs := tuple(path for path in paths if path not in model_files):
            title = inputs[0].name if len(inputs) == 1 else "Worklist"
            self._list(title, lambda: ListInputs(inputs, workers.folder(), workers.home))
        if model_files:
            self.choose_model(model_files[0])
        self._choose_for_now()
        self.advance()

    def open_cases(self, study: str, case_ids: Sequence[str], title: str) -> None:
        def job() -> ListCases:
            from peerward_agent.store.home import cases_file

            return ListCases(cases_file(self._workers.home, study), tuple(case_ids))

        self._list(title, job)
        model, chosen = self.models.main.model, self.study
        behind = model and chosen and model.model_id != chosen["model_id"]
        if self.models.source != study or behind or self.models.main.trouble:
            self.choose_model(study)
        self.advance()

    def select(self, entry: Entry | None) -> None:
        if entry is not (self.reading and self.reading.entry):
            self._show(entry)
            self._picked, self.listing_trouble = True, ""
            self.advance()

    def explain(self, label: int) -> None:
        if self.reading:
            self.reading.chosen_label, self._follow_map = label, True
            self.advance()

    def scroll_to(self, index: int) -> None:
        if self.picture:
            self.picture.scroll_to(index)
            self._follow_map = False
            self.advance()

    def try_again(self) -> None:
        self._scorer.trouble = ""
        if self.picture and self.picture.trouble:
            self.picture = None
        if self.models.main.trouble and self.models.source:
            self.choose_model(self.models.source)
        self.advance()

    def opinion(self, slot: Slot) -> Opinion | None:
        model, reading, picture = slot.model, self.reading, self.picture
        if not (model and reading and picture):
            return Opinion(model) if model else None
        label, case = reading.label, case_for(reading.entry, model)
        opinion = Opinion(model, reading.verdict(model, slot is self.models.main), label)
        if reading.entry.dropped:
            return opinion._replace(trouble="This image cannot be scored. The worklist says why.")
        if case is None or label is None:
            return opinion
        evidence = reading.evidence.get((model, label))
        placed = picture.placed(case, model.rendering)
        if picture.series and not case.id.startswith(picture.series.content):
            return Opinion(
                model, trouble="The file has changed since it was scored. Open it again."
            )
        if isinstance(placed, str):
            return opinion._replace(trouble=f"No map can be shown: {placed.rstrip('.')}.")
        if isinstance(evidence, str):
            return opinion._replace(trouble=evidence)
        if evidence is None or placed is None:
            return opinion
        return opinion._replace(method=evidence.method, layers=_layers(evidence, placed))

    def close(self) -> None:
        self._closed = True
        if self._listing_task:
            self._listing_task.cancel()
        self.models.abandon()
        self._workers.close()

    def advance(self) -> None:
        """After anything has happened: look afresh at what is missing, and ask for it."""
        if self._closed:
            return
        main = self.models.main.model
        if main is not self._scored_by:
            if self._scored_by:
                self._start_afresh()
            self._scored_by = main
        if self.reading and self.reading.entry.dropped and not self._picked:
            self._show(next(iter(self.worklist.entries), None))
        if self.reading:
            self._keep_up_picture(self.reading.entry, main)
        loaded = [slot.model for slot in self.models.shown if main and slot.model]
        self._scorer.advance(self.worklist, self.reading, loaded)
        self._changed()

    def _choose_for_now(self) -> None:
        """Not before there is something to score, as taking a study's model is slow and audited."""
        if self.models.source is None and self.studies and (self.listing or self.worklist.entries):
            done = [study for study in self.studies if study["state"] == "done"]
            self.choose_model((done or self.studies)[-1]["id"])

    def _list(self, title: str, job: Callable[[], Job[Listing]]) -> None:
        def listed(listing: Listing) -> None:
            self.listing, self.worklist, self._picked = None, Worklist(title, listing), False
            self._show(next(iter(self.worklist.entries), None))
            searched_with = listing.search and listing.search.model_id
            for study in self.studies:
                if study["model_id"] == searched_with and study["id"] != self.models.source:
                    self.choose_model(study["id"])
            self.advance()

        def failed(why: str) -> None:
            self.listing, self.listing_trouble = None, why
            self.advance()

        def report(step: str, done: int, total: int) -> None:
            self.listing = step, done, total
            self._changed()

        if self._listing_task:
            self._listing_task.cancel()
        self.listing, self.listing_trouble = ("Looking for images", 0, 0), ""
        self._listing_task = self._workers.start(
            lambda progress: self._workers.pictures.run(job(), progress), listed, failed, report
        )

    def _start_afresh(self) -> None:
        """For another model, with the same picture still on screen."""
        self.worklist = Worklist(self.worklist.title, self.worklist.listing)
        if self.reading:
            self.reading = Reading(self.worklist.entries[self.reading.entry.origin])
            self._follow_map = True

    def _show(self, entry: Entry | None) -> None:
        self.reading, self._follow_map = Reading(entry) if entry else None, True
        # The slices of one series are one picture, whose window and zoom should stay.
        slices = entry and entry.input.case and entry.input.case.slice_index is not None
        if not (entry and slices and self.picture and self.picture.files == entry.input.files):
            self.picture, self.viewport = None, Viewport()

    def _keep_up_picture(self, entry: Entry, main: LoadedModel | None) -> None:
        case = case_for(entry, main) if main else None
        only = case.slice_index if case else None
        files, stacked = entry.input.files, only is None
        if not self.picture or (
            case and (self.picture.files, self.picture.stacked) != (files, stacked)
        ):
            self.picture = Picture(files, only)
        if in_pacs(files[0]) and not case and not self.picture.series:
            # One retrieval at a time, since a PACS that sends by C-MOVE knows only one port here.
            if self.models.source and not (entry.dropped or self.scoring_trouble):
                return
            if files[0].member.endswith("/"):
                self.picture.trouble = "a series in a PACS is retrieved only for a model to score"
        opinion = self.opinion(self.models.main)
        if self._follow_map and opinion and opinion.layers:
            self.picture.scroll_to(next(iter(opinion.layers)))
            self._follow_map = False
        elif self._follow_map and only is not None:
            self.picture.scroll_to(only)
        self._reader.advance(self.picture, case, main.rendering if main else None)
        if self.picture.plane and self.viewport.window is None:
            self.viewport.reset(self.picture.plane)


def _layers(evidence: Evidence, placed: list[Placement]) -> dict[int, Layer]:
    layers: dict[int, Layer] = {}
    for index, heat in evidence.maps.items():
        layers.setdefault(placed[index].slice, Layer(heat, placed[index].box))
    return layers
