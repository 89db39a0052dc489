"""A finished study: how its model does here, whether joining helped, the report and the model."""

from functools import partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices, QShowEvent
from PySide6.QtWidgets import QMenu

from peerward_agent.control import requests
from peerward_gui.link import SiteLink
from peerward_gui.page import Page
from peerward_gui.results import readout
from peerward_gui.results.export import export_model
from peerward_gui.results.scores_view import ScoresView
from peerward_gui.studies.plan_words import NO_SCORES
from peerward_gui.theme.tokens import LARGE
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import choose_path
from peerward_gui.widgets.layout import Card, add, column, panel, row, scrolling
from peerward_gui.widgets.notices import Banner, EmptyState
from peerward_gui.widgets.study_picker import StudyPicker
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Label

_FORMATS = {"safetensors": "For Peerward (.safetensors)", "onnx": "For other software (.onnx)"}
_UNTESTED = (
    "This site has no test patients in the study: it gave no data, the plan kept none for testing,"
    " or they were purged. The report and the model can still be saved."
)
_UNCOMPARED = (
    "Train the same model on this site's data only, and score both on the same patients. That"
    " takes about as long as this site's part in the study did."
)


class ResultsPage(Page):
    def __init__(self, link: SiteLink) -> None:
        self.picker = StudyPicker(link, lambda study: study["state"] == "done")
        self.export = Button("Export the model", drawing="save")
        self.report = Button("Save the report…", self._choose_report, "primary", "report")
        self._actions = panel(row(self.export, self.report))
        super().__init__(link, "Results", "", self.picker, self._actions)
        self._study: dict[str, Any] = {}
        self._seen: object = None
        self._compared = False
        self.export.setMenu(menu := QMenu(self))
        for ending, name in _FORMATS.items():
            menu.addAction(name, partial(self._choose_model, ending))
        self.scoring = Activity(link.home, stoppable=True)
        self.scores, self._untested = ScoresView(), Banner()
        self.answer, self.models = Label(wrap=True), Table("Models", readout.MODELS, whole=True)
        self.compare = Button("Compare with training alone", partial(self._load, True))
        self._worth = Card(
            "Alone against federated", self.answer, self.models, row(self.compare, None), None
        )
        self.sites, self._no_sites = Table("Sites", readout.SITES, True), Label("", "muted", True)
        others = Card("At the other sites", self.sites, self._no_sites, None)
        below = row((self._worth, 1), (others, 1), gap=LARGE)
        self._content = scrolling(
            column(self._untested, (self.scores, 100), below, None, gap=LARGE)
        )
        self.retry = Button("Score it", partial(self._load, False))
        self._empty = EmptyState("results", "", "", self.retry)
        add(self.body, self.scoring, (self._content, 1), (self._empty, 1))
        self.scores.confusion.opened.connect(self._open_cases)

    def showEvent(self, event: QShowEvent) -> None:
        self._seen = None  # a command may have excluded patients meanwhile
        super().showEvent(event)

    def refresh(self) -> None:
        study = self.picker.study()
        self._actions.setVisible(study is not None)
        self.retry.setVisible(study is not None and not self.scoring.running)
        if study is None:
            self.subtitle.setText("How a study's model does on this site's own patients.")
            text = (
                "Test patients are scored once, when a study is done, so that they steer nothing."
            )
            self._say("No finished study yet", text)
            self._study = {}
            return
        if any(study[key] != self._study.get(key) for key in ("id", "model_id")):
            self._study, self._seen, self._compared = study, None, False
            self.subtitle.setText(
                f"{study['name']}, model {study['model_id'][:12]}, on this site's test patients."
                " For research only."
            )
            self._say("Not scored yet", "The model is run on this site's test patients, once.")
            self.scoring.clear()
        if self._seen != (now := study["sites_scored"]) and not self.scoring.running:
            self._seen = now
            self.retry.hide()
            self._load(False)

    def _say(self, heading: str, text: str) -> None:
        self._content.hide()
        self._empty.say(heading, text)
        self._empty.show()

    def _load(self, compare: bool) -> None:
        request = requests.Results(study=self._study["id"], compare=compare)
        self.scoring.ask("Scoring the model", request, self._mirror, self.compare)

    def _mirror(self, results: dict[str, Any]) -> None:
        test, sites = results["test"], results["sites"]
        comparison = test and test["comparison"]
        self._compared = bool(comparison)
        self._untested.say("" if test else _UNTESTED, "neutral")
        self.scores.setVisible(bool(test))
        if test:
            self.scores.mirror(test)
        self._worth.setVisible(bool(test) and results["trained_here"])
        self.answer.setText(comparison["answer"] if comparison else _UNCOMPARED)
        self.models.fill(readout.model_rows(comparison) if comparison else {})
        self.models.setVisible(bool(comparison))
        self.compare.setVisible(not comparison)
        self.sites.fill(readout.site_rows(sites))
        self.sites.setVisible(bool(sites))
        self._no_sites.setVisible(not sites)
        self._no_sites.setText(
            NO_SCORES if results["private"] else "None has shared its scores yet."
        )
        self._empty.hide()
        self._content.show()

    def _open_cases(self, square: readout.Square) -> None:
        study = self._study["id"]
        self.link.go(
            "viewer", lambda page: page.viewer.open_cases(study, square.cases, square.title)
        )

    def _choose_report(self) -> None:
        study, compare = self._study["id"], self._compared

        def write(out: Path) -> None:
            request = requests.Report(study=study, out=out, compare=compare)
            self.activity.ask("Writing the report", request, self._reported, self._actions)

        name = f"{self._study['name']}.html"
        choose_path(self, "Save the report", "new file", write, "Web pages (*.html)", name)

    def _reported(self, made: dict[str, Any]) -> None:
        self.activity.say(f"Wrote {made['out']}, and its tables to {made['tables']}.", "good")
        QDesktopServices.openUrl(QUrl.fromLocalFile(made["out"]))

    def _choose_model(self, ending: str) -> None:
        home, study = self.link.home, self._study["id"]

        def write(out: Path) -> None:
            self.activity.run(
                "Writing the model",
                lambda _: export_model(home, study, out),
                self._exported,
                self._actions,
            )

        name = f"{self._study['name']}.{ending}"
        choose_path(self, "Export the model", "new file", write, f"Models (*.{ending})", name)

    def _exported(self, made: dict[str, Any]) -> None:
        self.activity.say(f"Wrote {made['out']}, and its model card to {made['card']}.", "good")
