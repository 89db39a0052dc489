"""What to search for: a model, a kind of exam and some days."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtCore import QDate, Qt, Signal

from peerward_agent.jobs.pacs_requests import ListClasses
from peerward_gui.pacs.found import Query
from peerward_gui.studies.standing import study_names
from peerward_gui.theme.tokens import MEDIUM
from peerward_gui.viewer.models import Source
from peerward_gui.viewer.workers import Workers
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import choose_path
from peerward_gui.widgets.fields import Choices, Day, field
from peerward_gui.widgets.layout import Card, add, row

_MODALITIES = {"CR": "Radiographs", "CT": "CT"}


class SearchCard(Card):
    changed = Signal()

    def __init__(self, workers: Workers, start: Callable[[], None]) -> None:
        super().__init__("Search with a model")
        self._workers = workers
        self._studies: list[dict[str, Any]] = []
        self._files: dict[Path, tuple[str, ...]] = {}
        self.model, self.finding, self.modality = Choices(), Choices(), Choices(_MODALITIES)
        self.browse, self.activity = Button("From a file…", self._browse), Activity(workers.home)
        today = QDate.currentDate()
        self.first, self.last = Day(today.addMonths(-1)), Day(today)
        for day in self.first, self.last:
            day.dateChanged.connect(self.changed)
        self.go = Button("Search", start, "primary")
        model = row((field("Model", self.model), 1), self.browse)
        model.setAlignment(self.browse, Qt.AlignmentFlag.AlignBottom)
        kinds = field("Exams", self.modality), field("Rank by", self.finding)
        days = field("From", self.first), field("To", self.last)
        pairs = (row((left, 1), (right, 1), gap=MEDIUM) for left, right in (kinds, days))
        add(self.body, model, self.activity, *pairs, self.go)
        self.model.activated.connect(lambda: self._offer(self.model.value))
        for choices in self.finding, self.modality:
            choices.activated.connect(self.changed)
        self._offer(None)

    def take(self, studies: list[dict[str, Any]]) -> None:
        """The finished come first, and of those the newest."""
        usable = [study for study in reversed(studies) if study["model_id"]]
        self._studies = sorted(usable, key=lambda study: study["state"] != "done")
        if not (self.model.view().isVisible() or self.finding.view().isVisible()):
            self._offer(self.model.value)

    def query(self, pacs: str) -> Query | None:
        if self.model.value is None:
            return None
        first, last = self.first.value, self.last.value
        source, finding = self.model.value, self.finding.value
        return Query(Path(pacs), source, first, last, self.modality.value, finding)

    def _offer(self, chosen: Source | None) -> None:
        models: dict[Any, str] = study_names(self._studies) | {f: f.name for f in self._files}
        self.model.offer(models or {None: "None yet"}, chosen)
        classes: dict[Any, Any] = {s["id"]: s["classes"] for s in self._studies} | self._files
        findings = {name: name for name in classes.get(self.model.value, ())}
        self.finding.offer({None: "Any finding", **findings}, self.finding.value)
        self.changed.emit()

    def _browse(self) -> None:
        choose_path(self, "Choose a model", "file", self._read, "Models (*.safetensors)")

    def _read(self, file: Path) -> None:
        def take(classes: tuple[str, ...]) -> None:
            self._files[file] = classes
            self._offer(file)

        run = self._workers.pictures.run
        self.activity.run("Reading the model", lambda _: run(ListClasses(file)), take)
