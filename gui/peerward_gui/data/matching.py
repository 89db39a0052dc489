"""Says which of a table's columns is what, and which of its words is which class."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QGridLayout, QWidget

from peerward_agent.imaging.notes import counted
from peerward_agent.imaging.tables.columns import ROLES
from peerward_gui.theme.tokens import LARGE
from peerward_gui.widgets.fields import Choices, Disclosure
from peerward_gui.widgets.layout import Card, column, empty, grid, panel
from peerward_gui.widgets.text import Elided, Label

_USUAL = {"image": "Image", "accession": "Accession number", "patient": "Patient", "label": "Label"}
_WITHOUT_STUDY = "Merge words that mean the same. Choose a study above to match its classes."
_SPELT = {"sop_uid": "SOP instance UID", "series_uid": "Series UID", "study_uid": "Study UID"}


class Matching(QWidget):
    columns_changed = Signal()
    labels_changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.columns: dict[str, str] = {}
        self.labels: dict[str, str] = {}
        """Only what the operator chose. The rest is left to the reader's own rules."""
        self.roles: dict[str, Choices] = {}
        self.words: dict[str, Choices] = {}
        self._found: dict[str, Any] = {}
        self._usual, rare, self._words = grid(1), grid(1), grid(1)
        more = Disclosure("More columns", panel(rare))
        more.button.clicked.connect(lambda: self._offer_columns(rare, ROLES))
        self._columns = Card("Columns", self._usual, more)
        self._note = Label(role="caption", wrap=True)
        self._labels = Card("Labels", self._note, self._words)
        self.setLayout(column(self._columns, self._labels, gap=LARGE))
        self.hide()

    def mirror(self, found: dict[str, Any], classes: Sequence[str]) -> None:
        """`classes` are a study's, if the data is being matched to one."""
        self._found = found
        self._offer_columns(self._usual, _USUAL)
        self._columns.setVisible(bool(found["header"]))
        empty(self._words)
        counts = dict.fromkeys(self.labels) | dict(found["words"])
        targets = dict.fromkeys([*(classes or counts), *filter(None, self.labels.values())])
        self.words = {}
        for word, count in counts.items():
            others = {name: name for name in targets if name != word}
            meanings = {None: "Keep as it is", **others, "": "Leave out"}
            self.words[word] = choices = Choices(meanings, self.labels.get(word))
            choices.activated.connect(partial(self._name_class, word))
            _add(self._words, word, f"{count:,}" if count else "", choices)
        note = "Match your words to the study's classes." if classes else _WITHOUT_STUDY
        if more := found["more_words"]:
            note += f" Not shown: {counted(more, 'rarer word')}. Is the right column chosen?"
        self._note.setText(note)
        self._labels.setVisible(bool(counts))
        self.show()

    def _offer_columns(self, rows: QGridLayout, roles: Iterable[str]) -> None:
        """A role's list is made when first wanted: all at once, they would stall the window."""
        for role in roles:
            if role not in self.roles:
                self.roles[role] = choices = Choices()
                _add(rows, (_USUAL | _SPELT).get(role, role.capitalize()), "", choices)
                choices.activated.connect(partial(self._name_column, role))
        options = {"": "None"} | {name: name for name in self._found["header"]}
        for role, choices in self.roles.items():
            choices.offer(options, self.columns.get(role, self._found["roles"].get(role, "")))

    def _name_column(self, role: str, _: int) -> None:
        chosen = self.roles[role].value
        taken = {other: "" for other, name in self.columns.items() if name == chosen}
        self.columns |= taken | {role: chosen}
        if role == "label":
            self.labels = {}
        self.columns_changed.emit()

    def _name_class(self, word: str, _: int) -> None:
        self.labels.pop(word, None)
        if (chosen := self.words[word].value) is not None:
            self.labels[word] = chosen
        self.labels_changed.emit()


def _add(rows: QGridLayout, name: str, count: str, choices: Choices) -> None:
    at = rows.count() // 3
    choices.setAccessibleName(name)
    choices.setFixedWidth(190)
    for place, widget in enumerate([Elided(name), Label(count, "caption"), choices]):
        rows.addWidget(widget, at, place)
