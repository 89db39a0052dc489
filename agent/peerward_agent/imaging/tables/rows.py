"""A label table as rows that each name some images, and say what is known of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from peerward_agent.imaging.cases import Split
from peerward_agent.imaging.header import parse_age, parse_view
from peerward_agent.imaging.names import printable, word
from peerward_agent.imaging.notes import Cause, Notes
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.tables import columns
from peerward_agent.imaging.tables.dates import parse_dates
from peerward_agent.imaging.tables.labels import (
    MISSING,
    Labeller,
    Labels,
    Task,
    is_mark,
    task_of_words,
)
from peerward_agent.imaging.tables.roles import SPLIT_WORDS, keys_of, named_columns, roles_of
from peerward_agent.imaging.tables.sheet import Sheet, read_sheet
from peerward_agent.imaging.tables.workbook import FAILED_FORMULA
from peerward_protocol.data_settings import DataSettings
from peerward_protocol.errors import InputError

UNLABELLED = Task((), multi_label=True)


@dataclass(slots=True)
class Row:
    name: str
    labels: Labels
    key: str = "image"
    """What kind of name it is: one of KEYS."""
    patient: str = ""
    exam: str = ""
    siblings: str = ""
    """Equal for the images that one row of the table names together."""
    split: Split | None = None
    view: str = ""
    age: float | None = None
    sex: str = ""
    date: str = ""
    source: str = ""
    scanner: str = ""
    columns: dict[str, str] = field(default_factory=dict)


class Table(NamedTuple):
    task: Task
    rows: list[Row]
    in_words: bool
    """Whether a row lists findings, so that several rows of one image add up."""


class _Labelling(NamedTuple):
    labeller: Labeller
    label: Callable[[list[str], str], Labels | str]
    in_words: bool


def sheet_of(source: DataSource, classes: Iterable[str], notes: Notes) -> Sheet:
    own = set(map(columns.heading, source.columns.values()))
    words = set(map(columns.heading, (*source.labels, *classes)))
    return read_sheet(source.path, lambda row: columns.count_known(row, own, words), notes)


def read_table(source: DataSource, task: Task | None, data: DataSettings, notes: Notes) -> Table:
    """With no task, the classes come from the table. With UNLABELLED, labels are not read."""
    sheet = sheet_of(source, task.classes if task else (), notes)
    named, class_columns = named_columns(source, task)
    roles = roles_of(sheet, named, class_columns)
    keys = keys_of(sheet, roles, named)
    if not sheet.rows:
        raise InputError(f"{sheet.name} has no rows below its header.")
    extras = {
        name: columns.position(sheet.name, sheet.header, name) for name in source.extra_columns
    }
    labelling = None
    if task == UNLABELLED:
        roles = {role: at for role, at in roles.items() if role in (*columns.KEYS, "date")}
    else:
        mapping = source.labels | class_columns
        labelling = _labelling(sheet, roles, "label" in named, mapping, task, data, notes)
    dates = [""] * len(sheet.rows)
    if "date" in roles and (keys[0] == "patient" or (labelling and _needs_dates(data))):
        dates = parse_dates(sheet.name, [(n, _known(row[roles["date"]])) for n, row in sheet.rows])

    rows = []
    for (number, cells), date in zip(sheet.rows, dates, strict=True):
        place = f"{sheet.name}, row {number}"
        said = {role: cells[at] for role, at in roles.items()}
        key = next((key for key in keys if said[key] not in ("", FAILED_FORMULA)), None)
        if key is None:
            notes.skip(place, Cause.NOT_FOUND, "the row names no image")
        elif isinstance(labels := labelling.label(cells, place) if labelling else (), str):
            notes.skip(said[key], Cause.NO_LABEL, labels)
        else:
            row = _row(said, key, labels, place)
            row.date, row.columns = date, {name: cells[at] for name, at in extras.items()}
            rows.append(row)
    if labelling is None:
        return Table(UNLABELLED, rows, in_words=False)
    labelling.labeller.report(notes)
    return Table(labelling.labeller.task, rows, labelling.in_words)


def _row(said: Mapping[str, str], key: str, labels: Labels, place: str) -> Row:
    row = Row(said[key], labels, key, _known(said.get("patient", "")))
    row.exam = _known(said.get("study_uid") or said.get("accession") or said.get("exam", ""))
    row.source, row.scanner = said.get("source", ""), said.get("scanner", "")
    row.sex = _known(said.get("sex", ""))
    if "view" in said or "facing" in said:
        row.view = parse_view(said.get("view", "")) or parse_view(said.get("facing", ""))
    if "age" in said:
        row.age = parse_age(said["age"])
    if split := _known(said.get("split", "")):
        row.split = SPLIT_WORDS.get(word(split))
        if row.split is None:
            raise InputError(
                f'{place}: the split "{printable(split)}" is not train, validation or test. '
                'To split as the plan says, leave the column out with --columns "split=".'
            )
    return row


def _known(cell: str) -> str:
    return "" if cell.casefold() in MISSING else cell


def _needs_dates(data: DataSettings) -> bool:
    return bool(data.first_date or data.last_date or data.index_exam)


def _labelling(
    sheet: Sheet,
    roles: Mapping[str, int],
    label_named: bool,
    mapping: Mapping[str, str],
    task: Task | None,
    data: DataSettings,
    notes: Notes,
) -> _Labelling:
    """Labels are words in one column, or marks in a column for each finding."""
    free = {at: name for at, name in enumerate(sheet.header) if name and at not in roles.values()}
    filled = {at: set(sheet.column(at)) - {""} for at in range(len(sheet.header))}
    if task is None and "label" in roles:
        task = task_of_words(sheet.column(roles["label"]), mapping)
    elif task is None:
        names = [free[at] for at in free if filled[at] and all(map(is_mark, filled[at]))]
        task = Task(task_of_words(names, mapping).classes, multi_label=True)
    labeller = Labeller(task, mapping, data)
    marked = {at: c for at, name in free.items() if (c := labeller.class_of(name)) is not None}

    # Beside columns of marks, "diagnosis" is the report's free text, and a "label" of 0 and 1
    # only says whether there is any finding.
    words = roles.get("label")
    has_marks = any(filled[at] and all(map(is_mark, filled[at])) for at in marked)
    if words is not None and (
        label_named
        or not has_marks
        or (
            "label" in word(sheet.header[words])
            and any(map(labeller.may_name_a_class, filled[words]))
        )
    ):
        labeller.lists_findings |= any("|" in cell for cell in filled[words])
        for at, name in free.items():
            if name[-1].isdigit() and filled[at] and columns.role_named(name[:-1]) == "label":
                notes.warn(
                    f'Labels are read from "{sheet.header[words]}", and not from "{name}". '
                    'Join several findings in one cell with "|".'
                )
        return _Labelling(labeller, lambda cells, at: labeller.from_words(cells[words], at), True)
    if not marked:
        raise InputError(
            f'{sheet.name} has no "label" column, and no column named for a class. '
            f"{columns.listing(sheet.header)} Name yours with --columns label=NAME."
        )
    # A column that is empty all through was never labelled, which is not the same as negative.
    used = [(at, c) for at, c in marked.items() if filled[at]]

    def from_marks(cells: list[str], place: str) -> Labels | str:
        return labeller.from_marks([(c, free[at], cells[at]) for at, c in used], place)

    return _Labelling(labeller, from_marks, in_words=False)
