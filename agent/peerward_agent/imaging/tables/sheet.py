"""A table's file as rows of text, and which of them is the header."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from peerward_agent.imaging import limits
from peerward_agent.imaging.decoding.decoders import Decoders
from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.notes import Notes, some
from peerward_agent.imaging.tables.workbook import FAILED_FORMULA, read_workbook
from peerward_protocol.errors import InputError

TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls")
_ROWS_ABOVE_HEADER = 50
_END = "\0end"
_NEVER_CLOSED: list[str] = []
_ERRORS = {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"}
_INVISIBLE = " \t\r\n\xa0\u200b\u200e\u200f\u202f\u3000\ufeff\x1a"

Rows = Iterator[list[str]]


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """With the number that a spreadsheet shows. Each is as long as the header."""

    def column(self, at: int) -> list[str]:
        return [cells[at] for _, cells in self.rows]


class _Reading(NamedTuple):
    """One sheet of a workbook, or a text under one separator."""

    name: str
    score: tuple[int, int]
    header_at: int
    rows: Rows
    """From the header on."""


def read_sheet(path: Path, known: Callable[[list[str]], int], notes: Notes) -> Sheet:
    """The header is the row in which `known` counts the most columns, under any separator."""
    try:
        if path.stat().st_size > limits.TABLE_BYTES:
            raise _too_large(path)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    is_workbook = data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0"))
    sheets = _workbook(path, data) if is_workbook else _text(path, data)
    readings = [found for name, rows in sheets if (found := _reading(name, rows, known))]
    if not readings:
        raise InputError(f"{path.name} is empty.")
    best = max(readings, key=lambda reading: reading.score[: 1 if is_workbook else 2])
    rivals = [r.name for r in readings if r is not best and r.score[0] >= min(2, best.score[0])]
    if is_workbook and rivals:
        others = some(f'"{name}"' for name in rivals)
        notes.warn(f'Only sheet "{best.name}" of {path.name} was read, and not {others}.')

    header, body = next(best.rows), []
    for number, row in enumerate(best.rows, best.header_at + 2):
        if row is _NEVER_CLOSED:
            raise InputError(f'{path.name}, row {number}: a quote (") is opened and never closed.')
        if any(row[len(header) :]):
            raise InputError(
                f"{path.name}, row {number}: there are more cells than columns. "
                "Put quotes around a cell that holds the separator."
            )
        if any(row) and row != header:
            body.append((number, row + [""] * (len(header) - len(row))))
    if body and next(filter(None, body[-1][1])).casefold().rstrip("s:") in ("total", "sum"):
        body.pop()
    return Sheet(path.name, header, body)


def _reading(name: str, rows: Rows, known: Callable[[list[str]], int]) -> _Reading | None:
    top = list(islice(rows, _ROWS_ABOVE_HEADER))
    scores = [(known(row), sum(map(bool, row))) for row in top]
    if not any(filled for _, filled in scores):
        return None
    at = scores.index(max(scores))
    return _Reading(name, scores[at], at, chain(top[at:], rows))


def _text(path: Path, data: bytes) -> Iterator[tuple[str, Rows]]:
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(
            f'{path.name} is not a table in UTF-8. Save it as "CSV UTF-8" or as an xlsx workbook.'
        )
    for separator in ",;\t|":
        yield separator, _split(text, separator)


def _split(text: str, separator: str) -> Rows:
    # A quote that is never closed swallows all later rows, and so this last line too.
    lines = chain(io.StringIO(text, newline=""), [_END])
    with suppress(csv.Error):
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                break
            yield [_tidy(cell) for cell in row]
    yield _NEVER_CLOSED


def _workbook(path: Path, data: bytes) -> Iterator[tuple[str, Rows]]:
    """Read in a decoder: one stray cell far out makes the library ask for gigabytes."""
    with Decoders(1) as decoders:
        [(_, sheets)] = decoders.map(read_workbook, [data])
    if isinstance(sheets, Unreadable):
        raise InputError(f"{path.name}: {sheets.reason}.") if sheets.lasting else _too_large(path)
    for name, rows in sheets:
        yield name, ([_tidy(cell) for cell in row] for row in rows)


def _tidy(cell: str) -> str:
    """People keep a spreadsheet from dropping zeros by typing '007 or ="007"."""
    cell = cell.strip(_INVISIBLE)
    if cell.startswith(("'", "=")) and (kept := re.fullmatch(r"'([^']+)|=\"(.*)\"", cell)):
        return kept[1] or kept[2]
    return FAILED_FORMULA if cell in _ERRORS else cell


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path.name} is too large: the limit is {limits.TABLE_BYTES // limits.MB} MB "
        f"and {limits.TABLE_CELLS:,} cells."
    )
