"""A table's file as rows of text, and which of them is the header."""

import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from peerward_agent.imaging import limits
from peerward_agent.imaging.notes import Notes, some
from peerward_protocol.errors import InputError

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)
_ROWS_ABOVE_HEADER = 50
_END = "\0end"
_INVISIBLE = " \t\r\n\xa0\u200b\u200e\u200f\u202f\u3000\ufeff\x1a"

Rows = Iterator[list[str]]


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    rows: list[tuple[int, list[str]]]
    """With the number that a spreadsheet shows. Each is as long as the header."""


def read_sheet(path: Path, known: Callable[[list[str]], int], notes: Notes) -> Sheet:
    """The header is the row in which `known` counts the most columns, under any separator."""
    try:
        if path.stat().st_size > limits.TABLE_BYTES:
            raise _too_large(path)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    is_workbook = data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0"))
    readings = []
    for name, rows in _workbook(path, data) if is_workbook else _text(path, data):
        top = list(islice(rows, _ROWS_ABOVE_HEADER))
        scores = [(known(row), sum(map(bool, row))) for row in top]
        if any(filled for _, filled in scores):
            at = scores.index(max(scores))
            readings.append((scores[at], name, at, top, rows))
    if not readings:
        raise InputError(f"{path.name} is empty.")
    best = max(score[0] if is_workbook else score for score, *_ in readings)  # type: ignore[type-var]
    equals = [reading for reading in readings if best in (reading[0], reading[0][0])]
    _, name, at, top, rows = equals[0]
    if is_workbook and len(equals) > 1:
        others = some(f'"{other}"' for _, other, *_ in equals[1:])
        notes.warn(f'Only sheet "{name}" of {path.name} was read, and not {others}.')

    header, body = top[at], []
    for number, row in enumerate(chain(top[at + 1 :], rows), at + 2):
        if any(row[len(header) :]):
            raise InputError(
                f"{path.name}, row {number}: there are more cells than columns. "
                "Put quotes around a cell that holds the separator."
            )
        if any(row) and row != header:
            body.append((number, row + [""] * (len(header) - len(row))))
    return Sheet(path.name, header, body)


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
        yield separator, _split(path, text, separator)


def _split(path: Path, text: str, separator: str) -> Rows:
    # A quote that is never closed swallows all later rows, and so this last line too.
    lines = chain(io.StringIO(text, newline=""), [_END])
    number = 0
    try:
        for number, row in enumerate(  # noqa: B007
            csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
        ):
            if row == [_END]:
                return
            if row and row[-1].endswith(_END):
                break
            yield [_tidy(cell) for cell in row]
    except csv.Error:
        number += 1
    if separator in text.partition("\n")[0] or number > _ROWS_ABOVE_HEADER or separator == ",":
        raise InputError(f'{path.name}, row {number}: a quote (") is opened and never closed.')


def _workbook(path: Path, data: bytes) -> Iterator[tuple[str, Rows]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if data.startswith(b"PK"):
            parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
            if sum(part.file_size for part in parts) > 2 * limits.TABLE_BYTES:
                raise _too_large(path)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for about in book.sheets_metadata:
            if about.visible == SheetVisibleEnum.Visible:
                sheet = book.get_sheet_by_name(about.name)
                if sheet.height * sheet.width > limits.TABLE_CELLS:
                    raise _too_large(path)
                cells = sheet.to_python(skip_empty_area=False)
                yield about.name, ([_as_typed(cell) for cell in row] for row in cells)
    except (CalamineError, zipfile.BadZipFile):
        raise InputError(
            f"{path.name} is damaged, has a password, or is not a workbook. Save it again as xlsx."
        ) from None


def _as_typed(cell: object) -> str:
    """A workbook holds every number as a float, ids too."""
    return _tidy(str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell))


def _tidy(cell: str) -> str:
    """People keep a spreadsheet from dropping zeros by typing '007 or ="007"."""
    cell = cell.strip(_INVISIBLE)
    if cell.startswith(("'", "=")) and (kept := re.fullmatch(r"'([^']+)|=\"(.*)\"", cell)):
        return kept[1] or kept[2]
    return cell


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path.name} is too large: the limit is {limits.TABLE_BYTES // limits.MB} MB "
        f"and {limits.TABLE_CELLS:,} cells."
    )
