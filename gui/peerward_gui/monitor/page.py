"""A study as it runs."""

from typing import Any

from peerward_agent.control import requests
from peerward_gui.background import Task, ask
from peerward_gui.link import SiteLink
from peerward_gui.monitor import readout
from peerward_gui.monitor.chart import Chart
from peerward_gui.monitor.curves import Curves, Measure, Series
from peerward_gui.page import Page
from peerward_gui.studies.plan_words import purpose
from peerward_gui.studies.standing import standing
from peerward_gui.theme.tokens import LARGE
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.figures import Figure
from peerward_gui.widgets.layout import Card, add, column, panel, row
from peerward_gui.widgets.notices import Banner, EmptyState
from peerward_gui.widgets.study_picker import StudyPicker
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Label, Pill

_FIGURES = {
    "Round": readout.round_of,
    "Time left": readout.time_left,
    "Waiting for": readout.waiting_for,
    "Traffic": readout.traffic,
    "Privacy budget spent": readout.budget,
}


class MonitorPage(Page):
    def __init__(self, link: SiteLink) -> None:
        self.picker = StudyPicker(link, lambda study: study["decision"] in ("approved", "left"))
        self.pill, self.pause = Pill(), Button("Pause", self._pause, drawing="pause")
        self.results = Button("See the results", self._see_results, "primary")
        self._actions = panel(row(self.pill, self.pause, self.results))
        super().__init__(link, "Monitor", "", self.picker, self._actions)
        self._curves, self._study = Curves(""), dict[str, Any]()
        self._series: dict[Measure, Series] = {}
        self._asking: Task | None = None
        self.warnings, self.figures = Banner(), {name: Figure(name) for name in _FIGURES}
        self.charts: dict[Measure, Chart] = {
            "loss": Chart("Training loss", "By round. Lower is better."),
            "auc": Chart("Validation AUC", "The shared model, on each site's own patients.", 1),
        }
        self.sites, self._plan = Table("Sites", readout.COLUMNS), Label(role="muted", wrap=True)
        sites = panel(column((Card("Sites", self.sites), 1), Card("Plan", self._plan), gap=LARGE))
        sites.setMinimumWidth(420)
        charts = column(*((chart, 1) for chart in self.charts.values()), gap=LARGE)
        figures = row(*((figure, 1) for figure in self.figures.values()), gap=LARGE)
        below = row((charts, 4), (sites, 3), gap=LARGE)
        self._content = panel(column(figures, (below, 1), gap=LARGE))
        text = "Once this site has approved a study, you can follow its rounds here."
        studies = Button("Go to Studies", lambda: link.go("studies"))
        self._empty = EmptyState("monitor", "No study to follow", text, studies)
        self._blank = panel(column())
        add(self.body, self.warnings, (self._content, 1), (self._empty, 1), (self._blank, 1))
        self.sites.chosen.connect(self._draw)

    def refresh(self) -> None:
        study = self.picker.study()
        if study and study["id"] != self._curves.study:
            self._curves, self._study = Curves(study["id"]), {}
            self.sites.fill({})
            self.warnings.clear()
            if self._asking:
                self._asking.cancel()
            self._asking = None
        self.subtitle.setText(study["name"] if study else "Follow a study, round by round.")
        self._lay_out(study is not None)
        if study and not self._asking and self.link.state == "connected":
            request = requests.Follow(study=study["id"], since=self._curves.since)
            self._asking = ask(self, self.link.home, request, self._mirror, self._failed)

    def _lay_out(self, any_study: bool) -> None:
        self._empty.setVisible(not any_study)
        self._blank.setVisible(any_study and not self._study)
        for part in self._content, self._actions:
            part.setVisible(any_study and bool(self._study))

    def _failed(self, text: str) -> None:
        self._asking = None
        self.warnings.say(text)

    def _mirror(self, study: dict[str, Any]) -> None:
        first, self._study, self._asking = not self._study, study, None
        word, tone = standing(study)
        self.pill.say(word, tone)
        paused = study["closure"] == "paused"
        self.pause.say(*(("Resume", "play") if paused else ("Pause", "pause")))
        self.pause.setVisible(study["state"] != "done" and (paused or not study["closure"]))
        self.results.setVisible(study["state"] == "done")
        self.warnings.say(
            "\n".join(readout.warnings(study)), tone if tone == "danger" else "warning"
        )
        for name, read in _FIGURES.items():
            self.figures[name].setVisible((said := read(study)) is not None)
            if said:
                self.figures[name].say(*said)
        self._plan.setText(" ".join([*purpose(study)[:2], study["privacy"]["summary"]]))
        if self._curves.take(study) or first:
            self._series = {measure: self._curves.series(measure) for measure in self.charts}
            self._draw()
        else:
            self.sites.fill(readout.site_rows(study, self._series, self.sites.key))
        self._lay_out(True)

    def _draw(self) -> None:
        study, selected = self._study, self.sites.key
        colours = readout.colours(study, selected)
        for measure, chart in self.charts.items():
            why = readout.why_no_curve(study, measure)
            chart.mirror(self._series[measure], colours, study["rounds"], why)
        self.sites.fill(readout.site_rows(study, self._series, selected))

    def _pause(self) -> None:
        request = requests.Pause(study=self._study["id"], paused=self._study["closure"] != "paused")
        self.activity.ask("", request, lambda _: self.link.poll(), self.pause)

    def _see_results(self) -> None:
        self.link.study = self._study["id"]
        self.link.go("results")
