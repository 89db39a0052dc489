"""Describe a set of this site's data once, check it, and keep it for any study."""

from itertools import count
from pathlib import Path
from typing import Any

from PySide6.QtGui import QImage
from PySide6.QtWidgets import QLineEdit

from peerward_agent.control import requests
from peerward_agent.data_sets import DataSets, read_data_sets, write_data_sets
from peerward_agent.imaging.source import DataSource
from peerward_agent.progress import Progress
from peerward_gui.background import asking
from peerward_gui.data.findings import FindingsView, ready_to_show
from peerward_gui.data.matching import Matching
from peerward_gui.data.sources import KINDS, Source
from peerward_gui.link import SiteLink
from peerward_gui.page import Page
from peerward_gui.remedies import for_the_window
from peerward_gui.studies.standing import study_names
from peerward_gui.theme.tokens import LARGE, MEDIUM
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import confirm
from peerward_gui.widgets.fields import Choices, field
from peerward_gui.widgets.layout import Card, add, column, panel, row, scrolling
from peerward_gui.widgets.notices import EmptyState


class DataPage(Page):
    def __init__(self, link: SiteLink) -> None:
        self.saved, self.forget = Choices(), Button("Forget…", self._forget)
        self.check = Button("Check and save", self._check, "primary", "check")
        subtitle = "Images and labels are read where they are, and never leave this site."
        super().__init__(link, "Data", subtitle, self.saved, self.forget, self.check)
        self.saved.setFixedWidth(220)
        self.saved.setAccessibleName("Data set")
        self.forms = [kind(link) for kind in KINDS]
        self.kind = Choices({form: form.title for form in self.forms})
        self.name, self.study = QLineEdit(maxLength=64), Choices()
        self.matching, self.findings = Matching(), FindingsView()
        self.reading, self.checking = Activity(link.home), Activity(link.home, stoppable=True)
        self._empty = EmptyState(
            "image",
            "Not checked yet",
            "Say where your data is, and press Check and save. You will see what was found, what"
            " was left out and why, and a sample of the images.",
        )
        named = row(
            (field("Name", self.name), 1), (field("For the study", self.study), 1), gap=MEDIUM
        )
        where = Card("Source", self.kind, *self.forms, named)
        left = scrolling(column(where, self.reading, self.matching, None, gap=LARGE))
        left.setFixedWidth(440)
        self._found = scrolling(column(self.findings, None))
        right = panel(column(self.checking, (self._found, 1), (self._empty, 1), gap=LARGE))
        add(self.body, (row(left, (right, 1), gap=LARGE), 1))
        self.saved.activated.connect(self._load)
        self.kind.activated.connect(self._moved)
        self.study.activated.connect(self._read)
        self.matching.columns_changed.connect(self._read)
        self.matching.labels_changed.connect(self._outdate)
        for form in self.forms:
            form.changed.connect(self._moved)
        self._path: str | None = None
        self._offer(next(iter(link.data_sets), None))
        self._load()
        link.data_changed.connect(self._hear_of_data)

    def refresh(self) -> None:
        self.study.offer({None: "Any"} | study_names(self.link.studies), self.study.value)

    def match(self, name: str | None, study: str | None) -> None:
        """Open a data set, or a new one, against a study's classes."""
        self.refresh()
        self.study.choose(study)
        self._offer(name)
        self._load()

    def _hear_of_data(self) -> None:
        if self.saved.value is None and self._source() is None and self.link.data_sets:
            self.match(next(iter(self.link.data_sets)), self.study.value)

    def _offer(self, chosen: str | None) -> None:
        names = {name: name for name in self.link.data_sets}
        self.saved.offer({**names, None: "New data set…"}, chosen)
        self.saved.setVisible(bool(names))
        self.forget.setVisible(self.saved.value is not None)

    def _load(self) -> None:
        source = self.link.data_sets.get(self.saved.value, {})
        self.forget.setVisible(bool(source))
        self.name.setText(self.saved.value)
        self.kind.choose([None, *(form for form in self.forms if form.take(source))][-1])
        self._path = source.get("path")
        self.matching.columns = dict(source.get("columns", {}))
        self.matching.labels = dict(source.get("labels", {}))
        self._moved()

    def _source(self) -> Source | None:
        place: Source | None = self.kind.value.place()
        return place and place | {"columns": self.matching.columns, "labels": self.matching.labels}

    def _moved(self) -> None:
        for form in self.forms:
            form.setVisible(form is self.kind.value)
        if (path := (self._source() or {}).get("path")) != self._path:
            self._path, self.matching.columns, self.matching.labels = path, {}, {}
        stem = Path(path).stem if path else ""
        names = (f"{stem} {n}" if n > 1 else stem for n in count(1))
        self.name.setPlaceholderText(next(n for n in names if n not in self.link.data_sets))
        self.matching.hide()
        self._read()

    def _read(self) -> None:
        self._outdate()
        self.reading.clear()
        if source := self._source():
            request = requests.ListColumns(source=DataSource(**source), study=self.study.value)
            self.reading.ask("Reading the labels", request, self._show_columns, self.matching)

    def _show_columns(self, found: dict[str, Any]) -> None:
        classes = [
            c for s in self.link.studies if s["id"] == self.study.value for c in s["classes"]
        ]
        self.matching.mirror(found, classes)
        self.reading.say(for_the_window(found["problem"] or ""), "warning")

    def _outdate(self) -> None:
        self.checking.clear()
        self._found.hide()
        self._empty.show()

    def _check(self) -> None:
        if (described := self._source()) is None:
            self.checking.say("Choose where the data is, first.", "warning")
            return
        source, was = DataSource(**described), self.saved.value
        name = self.name.text().strip() or self.name.placeholderText()
        if name != was and name in self.link.data_sets:
            self.checking.say(f'There is a data set "{name}" already. Give this one another name.')
            return
        request = requests.CheckData(source=source, study=self.study.value)

        def work(progress: Progress) -> tuple[dict[str, Any], QImage]:
            return ready_to_show(asking(self.link.home, request)(progress))

        def show(checked: tuple[dict[str, Any], QImage]) -> None:
            self.findings.mirror(*checked)
            self._empty.hide()
            self._found.show()
            if checked[0]["errors"]:
                self.checking.say("Not saved. Put right the errors below, and check again.")
            else:
                self._replace(was, {name: source.model_dump(mode="json")})

        self._outdate()
        self.checking.run("Reading the images", work, show, self.check)

    def _replace(self, dropped: str | None, added: DataSets) -> None:
        name, home = next(iter(added), None), self.link.home

        def work(_: Progress) -> DataSets:
            """From the file as it is now, which another window may have added to."""
            others = read_data_sets(home).items()
            data_sets = added | {key: one for key, one in others if key not in (dropped, name)}
            write_data_sets(home, data_sets)
            return data_sets

        def saved(data_sets: DataSets) -> None:
            self.link.use_data(data_sets)
            self._offer(name or next(iter(data_sets), None))
            if name:
                self.name.setText(name)
                self.checking.say(f'Saved as "{name}". Studies can use it now.', "good")
            else:
                self._load()

        self.activity.run("", work, saved)

    def _forget(self) -> None:
        name = self.saved.value
        text = "Only this description goes. Your files stay, and studies that use them go on."
        confirm(self, f'Forget "{name}"?', text, "Forget", lambda: self._replace(name, {}))
