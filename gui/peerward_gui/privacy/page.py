"""This site's policy, what its patients have spent, and what protects each study."""

import time
from typing import Any

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLineEdit

from peerward_agent.cli import privacy_text as text
from peerward_agent.control import requests
from peerward_gui.cells import Cell, Column
from peerward_gui.link import SiteLink
from peerward_gui.page import Page
from peerward_gui.privacy.policy_dialog import PolicyDialog
from peerward_gui.privacy.study_view import StudyView
from peerward_gui.theme.tokens import LARGE
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.figures import points
from peerward_gui.widgets.layout import Card, add, column, empty, panel, row, scrolling
from peerward_gui.widgets.study_picker import StudyPicker
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Elided, Label

_WIDTHS = 0, 110, 170, 170
_SECONDS_A_LOAD = 5


class PrivacyPage(Page):
    def __init__(self, link: SiteLink) -> None:
        subtitle = "What this site demands of every study, and what its patients have spent."
        super().__init__(link, "Privacy", subtitle)
        self._policy: dict[str, Any] = {}
        self._patient: str | None = None
        self._seen: object = None
        self._shown: object = None
        self.change, self._rules = Button("Change…", self._change), column()
        self.change.setEnabled(False)
        self.patient = QLineEdit(placeholderText="Look up a patient's id")
        self.patient.setAccessibleName("Patient's id")
        self.patient.setFixedWidth(220)
        self.ledger = Table("Ledger", list(map(Column, text.LEDGER_HEADER, _WIDTHS)), whole=True)
        self._whose, self._total = Elided(role="strong"), Label(role="muted", wrap=True)
        policy = Card("Policy", self._rules, None, beside=self.change)
        look_up = row(self.patient, Button("Look up", self._look_up))
        ledger = Card("Ledger", self._whose, self.ledger, self._total, None, beside=look_up)
        ledger.setMinimumWidth(640)
        self.picker, self._name = StudyPicker(link, lambda _: True), Elided(role="figure")
        self.study = StudyView()
        self._study = panel(column(row((self._name, 1), self.picker), self.study))
        self._study.hide()
        site = row((policy, 2), (ledger, 3), gap=LARGE)
        add(self.body, (scrolling(column(site, self._study, None, gap=LARGE)), 1))
        self.patient.returnPressed.connect(self._look_up)
        self.patient.textChanged.connect(lambda typed: None if typed else self._look_up())

    def showEvent(self, event: QShowEvent) -> None:
        self._seen = None
        super().showEvent(event)

    def refresh(self) -> None:
        """Not at every poll. Nor only when a round ends, as its audit comes some time after."""
        self.picker.study()
        now = self.picker.value, time.monotonic() // _SECONDS_A_LOAD
        if now != self._seen and not self.activity.running:
            self._seen = now
            self._load()

    def _load(self) -> None:
        request = requests.ShowPrivacy(study=self.picker.value, patient=self._patient)
        self.activity.ask("", request, lambda reply: self._show(reply, request.patient))

    def _look_up(self) -> None:
        self._patient = self.patient.text().strip() or None
        self._load()

    def _show(self, reply: dict[str, Any], patient: str | None) -> None:
        if (reply, patient) == self._shown:
            return
        self._shown, self._policy = (reply, patient), reply["policy"]
        self.change.setEnabled(True)
        empty(self._rules)
        add(self._rules, points(text.policy_in_words(self._policy), "privacy", "accent"))
        self._whose.setText(f"Only the patient {patient}")
        self._whose.setVisible(patient is not None)
        said = zip(reply["studies"], text.ledger_rows(reply), strict=True)
        self.ledger.fill({study["id"]: _cells(study, *words) for study, words in said})
        self.ledger.setVisible(bool(reply["studies"]))
        lines = text.ledger_in_words(reply)
        if patient and not reply["studies"]:
            lines = ["No study has trained on a patient with this id."]
        self._total.setText("\n".join(lines))
        self._study.setVisible("study" in reply)
        if study := reply.get("study"):
            self._name.setText(study["name"])
            self.study.mirror(study)

    def _change(self) -> None:
        PolicyDialog(self, self.link.home, self._policy, self._load)


def _cells(study: dict[str, Any], name: str, level: str, spent: str, patients: str) -> list[Cell]:
    if study["level"]:
        share = Cell(spent, bar=min(1, study["spent"] / study["epsilon"]))
    else:
        share = Cell(spent, "warning")
    return [Cell(name, strong=True), Cell(level), share, Cell(patients)]
