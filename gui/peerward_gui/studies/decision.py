"""Choose this site's part and data, see what that amounts to, and sign."""

from datetime import datetime, time
from typing import Any

from PySide6.QtCore import QDate, Signal
from PySide6.QtWidgets import QCheckBox, QLineEdit, QRadioButton, QWidget

from peerward_agent.cli.study import terms_of
from peerward_agent.control import requests
from peerward_agent.imaging.source import DataSource
from peerward_gui.background import explain
from peerward_gui.link import SiteLink
from peerward_gui.remedies import for_the_window
from peerward_gui.studies.offer import Offer, findings_in_words, time_in_words
from peerward_gui.theme.tokens import MEDIUM, TIGHT
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import confirm
from peerward_gui.widgets.fields import Choices, Day, Disclosure, field
from peerward_gui.widgets.figures import points
from peerward_gui.widgets.layout import Card, add, column, empty, panel, row
from peerward_protocol.errors import InputError


class Decision(Card):
    """Data is checked before it can be signed for, and any change asks for a new check."""

    decided = Signal(dict)

    def __init__(self, link: SiteLink, way_out: QWidget) -> None:
        super().__init__("Your decision")
        self._link, self._way_out, self._checked = link, way_out, False
        self._offer = Offer({}, "")
        self.train = QRadioButton("Train on our data")
        self.test = QRadioButton("Only test the result on our data")
        self.relay = QRadioButton("Give no data, and only pass updates on")
        self.data, self.edit = Choices(), Button("", self._edit_data, "link")
        self._data = panel(column(field("Data", self.data), row(self.edit, None), gap=TIGHT))
        self.by, self.ethics = QLineEdit(maxLength=64), QLineEdit(maxLength=64)
        self.ends, self.until = QCheckBox("Stop sending after"), Day(QDate.currentDate())
        self.until.setAccessibleName("Last day")
        self.until.setEnabled(False)
        names = row(field("Approved by", self.by), field("Ethics reference", self.ethics))
        terms = panel(column(names, row(self.ends, (self.until, 1))))
        self.terms = Disclosure("Terms for the record", terms)
        parts = column(self.train, self.test, self.relay, gap=TIGHT)
        self._choices = panel(column(parts, self._data, self.terms, gap=MEDIUM))
        self.found, self.activity = column(), Activity(link.home)
        self.timing = Activity(link.home)
        self.go, self.decline = Button("", self._go, "primary"), Button("Decline…", self._decline)
        buttons = row((self.go, 1), self.decline)
        add(self.body, self._choices, self.found, self.timing, self.activity, buttons)
        for part in self.train, self.test, self.relay:
            part.clicked.connect(self._reset)
        self.data.activated.connect(self._reset)
        self.ends.toggled.connect(self.until.setEnabled)
        link.data_changed.connect(self._reset)

    def consider(self, offer: Offer) -> None:
        self._offer = offer
        self.train.setEnabled(not offer.must_only_test)
        (self.test if offer.must_only_test else self.train).setChecked(True)
        self.decline.setVisible(offer.study is not None)
        self.by.clear()
        self.ethics.clear()
        self.ends.setChecked(False)
        self.until.setMinimumDate(QDate.currentDate())
        self.until.setDate(QDate.currentDate().addYears(1))
        self._reset()

    def _reset(self) -> None:
        if not self._way_out.isEnabled():  # it is being signed
            return
        self.activity.clear()
        self.timing.clear()
        empty(self.found)
        names = {name: name for name in self._link.data_sets}
        self.data.offer(names or {None: "None yet"}, self.data.value)
        self.edit.say("Match its labels, or add other data" if names else "Add this site's data")
        self._data.setVisible(not self.relay.isChecked())
        self._ready(self.relay.isChecked())

    def _ready(self, checked: bool) -> None:
        self._checked = checked
        verb = "Approve" if self._offer.study else "Propose and approve"
        self.go.say(verb if checked else "Check our data")

    def _edit_data(self) -> None:
        name, study = self.data.value, self._offer.study
        self._link.go("data", lambda page: page.match(name, study))

    def _go(self) -> None:
        test_only, source = self.test.isChecked(), None
        if not self.relay.isChecked():
            if self.data.value is None:
                self.activity.say("Add this site's data first.", "warning")
                return
            source = DataSource(**self._link.data_sets[self.data.value])
        if source and not self._checked:
            check = self._offer.check(source, test_only)
            self.activity.ask("Reading the data", check, lambda r: self._show(r, source), self.go)
            return
        until = datetime.combine(self.until.value, time()) if self.ends.isChecked() else None
        try:
            terms = terms_of(
                self.by.text().strip() or None, self.ethics.text().strip() or None, until
            )
        except InputError as error:
            self.activity.say(explain(error))
            return
        self._sign("Signing", self._offer.sign(source, test_only, terms))

    def _show(self, reply: dict[str, Any], source: DataSource) -> None:
        found = reply["findings"]
        add(self.found, points([findings_in_words(found)], "good", "good"))
        add(self.found, points(map(for_the_window, found["warnings"]), "warning", "warning"))
        self._ready(True)
        self.go.setFocus()
        if found["train_cases"]:
            self.timing.ask("Timing a few steps", self._offer.time(source), self._show_time)

    def _show_time(self, seconds: float) -> None:
        add(self.found, points([time_in_words(seconds)], "clock", "neutral"))

    def _decline(self) -> None:
        assert self._offer.study
        request = requests.Decline(study=self._offer.study)
        text = "The others start without this site, and it cannot approve this plan later."
        question = f"Decline {self._offer.plan['name']}?"
        confirm(self, question, text, "Decline", lambda: self._sign("Declining", request))

    def _sign(self, step: str, request: requests.Request) -> None:
        self.timing.clear()
        held = self.go, self.decline, self._choices, self._way_out
        self.activity.ask(step, request, lambda r: self.decided.emit(r.get("study", r)), *held)
