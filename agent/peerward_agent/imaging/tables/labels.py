"""From a site's own words and marks to the study's classes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from peerward_agent.imaging.cases import MASKED
from peerward_agent.imaging.names import plain, printable, word
from peerward_agent.imaging.notes import Notes, counted, some
from peerward_agent.imaging.tables.columns import slip_for, suggestion
from peerward_protocol.data_settings import DataSettings
from peerward_protocol.errors import InputError

Labels = tuple[int, ...]
ANY_OTHER = "*"
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "-", "?"}
NO_FINDING = {"nofinding", "nofindings", "normal", "none"}
# What the public tables list. Any other word may be the site's own for a class, so is not ignored.
_OTHER_FINDINGS = {
    *("atelectasis", "cardiomegaly", "consolidation", "edema", "oedema", "effusion", "emphysema"),
    *("fibrosis", "hernia", "infiltration", "mass", "nodule", "pleuralthickening", "pneumonia"),
    *("pneumothorax", "enlargedcardiomediastinum", "fracture", "lunglesion", "lungopacity"),
    *("pleuraleffusion", "pleuralother", "supportdevices", "aorticenlargement", "calcification"),
    *("ild", "nodule/mass", "otherlesion", "pulmonaryfibrosis", "other"),
}
_MARKS = {
    **dict.fromkeys(["1", "true", "yes", "y", "x", "+", "positive", "pos", "present"], "positive"),
    **dict.fromkeys(["0", "false", "no", "n", "negative", "neg", "absent"], "negative"),
    **dict.fromkeys(MISSING, "blank"),
    **dict.fromkeys(["-1", "uncertain", "?"], "uncertain"),
    "#n/a": "failed",
}
_VALUES = {"positive": 1, "negative": 0, "masked": MASKED, "failed": MASKED}
_MOST_CLASSES = 1000
_MOST_ERRORS = 10


class Task(NamedTuple):
    classes: tuple[str, ...]
    multi_label: bool


def is_mark(cell: str) -> bool:
    return word(cell) in _MARKS


def task_of_words(cells: Iterable[str], mapping: Mapping[str, str]) -> Task:
    """For a check with no study."""
    cells = set(cells)
    mapped = {word(theirs): ours for theirs, ours in mapping.items()}
    multi_label = any("|" in cell for cell in cells)
    names = {}
    for cell in sorted(cells, reverse=True):
        for part in _parts(cell) if multi_label else [cell]:
            if word(part) not in MISSING or word(part) in mapped:
                name = mapped.get(word(part), mapped.get(ANY_OTHER, part))
                if name and not (multi_label and word(name).startswith("nofinding")):
                    names[word(name)] = (
                        word(name) if word(name).isdigit() else printable(plain(name))
                    )
    if len(names) > _MOST_CLASSES:
        raise InputError(
            f"There are {len(names):,} different labels, and the limit is {_MOST_CLASSES:,}. "
            "Name the column of labels with --columns label=NAME."
        )
    return Task(tuple(sorted(names.values())), multi_label)


class Labeller:
    """Each method gives a row's labels, or the reason why it has none."""

    def __init__(self, task: Task, mapping: Mapping[str, str], data: DataSettings) -> None:
        self.task = task
        self.lists_findings = task.multi_label
        """Whether a cell may name findings that the study does not ask about."""
        self._meaning = {"blank": data.blank, "uncertain": data.uncertain}
        self._class_of: dict[str, int | None] = {}
        for spell in (word, plain):
            self._class_of |= {spell(name): at for at, name in enumerate(task.classes)}
        mapped: dict[str, int | None] = {}
        for theirs, ours in mapping.items():
            if ours and (at := self.class_of(ours)) is None:
                raise InputError(f"--labels {theirs}={ours}: {self._not_a_class(ours)}")
            mapped |= dict.fromkeys([word(theirs), plain(theirs)], at if ours else None)
        if task.multi_label and mapped.get("1") is not None:
            self._class_of.setdefault("0", None)
        normal = self._class_of.get("normal", self._class_of.get("nofinding"))
        if normal is not None or task.multi_label:
            self._class_of = dict.fromkeys(NO_FINDING, normal) | self._class_of
        self._class_of |= mapped
        self._known: dict[str, tuple[Labels | str, list[str], list[str]]] = {}
        self._wrong: dict[str, tuple[str, str]] = {}
        self._wrong_rows: Counter[str] = Counter()
        self._others: Counter[str] = Counter()
        self._blanks = self._failed = 0

    def class_of(self, name: str) -> int | None:
        return self._class_of.get(plain(name), self._class_of.get(word(name)))

    def may_name_a_class(self, cell: str) -> bool:
        return self.class_of(cell) is not None or not is_mark(cell)

    def from_words(self, cell: str, place: str) -> Labels | str:
        if cell not in self._known:
            self._known[cell] = self._read_words(cell)
        labels, wrong, others = self._known[cell]
        for name in wrong:
            self._blame(name, place, self._not_a_class(name) if name not in self._wrong else "")
        self._others.update(others)
        self._blanks += not cell and self.task.multi_label
        return labels

    def from_marks(self, cells: Sequence[tuple[int, str, str]], place: str) -> Labels | str:
        """`cells` are a class, its column's name and the mark in it."""
        found: dict[int, list[int]] = {}
        for at, column, cell in cells:
            mark = _MARKS.get(cell) or _MARKS.get(word(cell))
            if mark is None:
                problem = f'"{cell}" in column "{column}" is not 1, 0, -1 or empty.'
                self._blame(cell, place, problem)
                return problem
            self._failed += mark == "failed"
            found.setdefault(at, []).append(_VALUES[self._meaning.get(mark, mark)])
        # Several columns may stand for one class: any yes is a yes, and any doubt a doubt.
        marks = {at: 1 if 1 in values else min(values) for at, values in found.items()}
        labels = [marks.get(at, MASKED) for at in range(len(self.task.classes))]
        if self.task.multi_label:
            return tuple(labels)
        if len(labels) == 2 and list(marks.values()) == [0]:
            return tuple(int(at not in marks) for at in range(2))
        return self._one_class({at for at, label in enumerate(labels) if label == 1})

    def report(self, notes: Notes) -> None:
        for name, (place, problem) in list(self._wrong.items())[:_MOST_ERRORS]:
            rows = self._wrong_rows[name]
            notes.fail(f"{place}: {problem}" + (f" ({rows:,} times)" if rows > 1 else ""))
        if len(self._wrong) > _MOST_ERRORS:
            notes.fail(f"{counted(len(self._wrong) - _MOST_ERRORS, 'more label')} not understood.")
        if self._others:
            names = some((f'"{name}" ({n:,})' for name, n in self._others.most_common()), 15)
            if ANY_OTHER in self._class_of:
                notes.warn(f'"{ANY_OTHER}" stood for these words: {names}.')
            else:
                notes.warn(f"These findings are not classes of this study, so ignored: {names}.")
        if self._blanks:
            meaning = "having no finding" if self._meaning["blank"] == "negative" else "unknown"
            notes.warn(f"An empty label counts as {meaning}, in {counted(self._blanks, 'row')}.")
        if self._failed:
            cells = counted(self._failed, "cell")
            notes.warn(f"A failed formula, such as #N/A, counts as unknown, in {cells}.")

    def _is_known(self, name: str) -> bool:
        return plain(name) in self._class_of or word(name) in self._class_of

    def _read_words(self, cell: str) -> tuple[Labels | str, list[str], list[str]]:
        """The labels, the words that are mistakes, and the other words that are no class."""
        size = len(self.task.classes)
        if not self._is_known(cell) and word(cell) in MISSING:
            if self.task.multi_label and not cell and self._meaning["blank"] == "negative":
                return (0,) * size, [], []
            return "no label", [], []
        parts = [cell] if self._is_known(cell) else _parts(cell)
        found = {at for part in parts if (at := self.class_of(part)) is not None}
        unknown = [part for part in parts if not self._is_known(part)]
        wrong = [part for part in unknown if not self._is_harmless(part)]
        if wrong:
            return self._not_a_class(wrong[0]), wrong, []
        if found and ANY_OTHER in self._class_of:
            unknown = []
        elif unknown and (other := self._class_of.get(ANY_OTHER)) is not None:
            found = {other}
        if self.task.multi_label:
            return tuple(int(at in found) for at in range(size)), [], unknown
        return self._one_class(found), [], unknown

    def _one_class(self, found: set[int]) -> Labels | str:
        if len(found) == 1:
            return tuple(int(at in found) for at in range(len(self.task.classes)))
        if not found:
            return "has none of the study's classes"
        names = ", ".join(self.task.classes[at] for at in sorted(found))
        return f"has several classes ({names}), and the study is single-label"

    def _is_harmless(self, name: str) -> bool:
        """Whether a word that is not a class is also not a slip or another name for one."""
        if slip_for(name, self.task.classes, 0.87):
            return False
        name, classes = word(name), [word(known) for known in self.task.classes]
        return ANY_OTHER in self._class_of or (
            self.lists_findings
            and name in _OTHER_FINDINGS
            and not any(name in known or known in name for known in classes)
        )

    def _blame(self, name: str, place: str, problem: str) -> None:
        self._wrong.setdefault(name, (place, problem))
        self._wrong_rows[name] += 1

    def _not_a_class(self, name: str) -> str:
        remedy = suggestion(name, self.task.classes) or (
            f' Map it with --labels "{name[:64]}=CLASS", or leave it out with "{name[:64]}=".'
        )
        return (
            f'"{name[:64]}" is not a class of this study ({some(self.task.classes, 20)}).{remedy}'
        )


def _parts(cell: str) -> list[str]:
    return [name for part in re.split(r"[|;,\n]", cell) if (name := part.strip(" \r[]'\""))]
