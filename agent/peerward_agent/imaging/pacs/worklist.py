"""The ranked exams that a search of a PACS leaves: a CSV file, which is also a table of inputs."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from peerward_agent.imaging import limits
from peerward_protocol.errors import InputError

_FIRST = "rank", "score", "finding", "prediction"
_TEXTS = "accession", "patient", "date", "modality", "study_uid", "series_uid", "sop_uid", "note"
_LAST = "pacs", "model"


@dataclass(frozen=True)
class Entry:
    """One exam, and the image or series that gave it its score."""

    score: float
    finding: str
    """The class whose probability the score is."""
    prediction: str
    probabilities: dict[str, float]
    accession: str
    patient: str
    date: str
    """YYYY-MM-DD, if it is known."""
    modality: str
    study_uid: str
    series_uid: str
    sop_uid: str
    """Empty for a series of several files."""
    note: str = ""


@dataclass(frozen=True)
class Worklist:
    pacs: str
    """The name that `archive_file` takes."""
    model: str
    """The id of the model that ranked it."""
    classes: Sequence[str]
    entries: Sequence[Entry]
    """The highest score first."""

    def lines(self) -> Iterator[list[str | float]]:
        yield [*_FIRST, *(f"p_{name}" for name in self.classes), *_TEXTS, *_LAST]
        for rank, entry in enumerate(self.entries, start=1):
            yield [
                *(rank, entry.score, entry.finding, entry.prediction),
                *(entry.probabilities[name] for name in self.classes),
                *(getattr(entry, column) for column in _TEXTS),
                *(self.pacs, self.model),
            ]


def is_worklist(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return ",".join(_FIRST).encode() in stream.read(40)


def read_worklist(path: Path) -> Worklist:
    fault = InputError(f"{path} is not a worklist as `peerward pacs search` wrote it.")
    if not is_worklist(path) or path.stat().st_size > 10 * limits.TABLE_BYTES:
        raise fault
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            table = csv.DictReader(stream)
            rows = [{column: _as_typed(cell) for column, cell in row.items()} for row in table]
            classes = [name[2:] for name in table.fieldnames or () if name.startswith("p_")]
        entries = [
            Entry(
                score=float(row["score"]),
                finding=row["finding"],
                prediction=row["prediction"],
                probabilities={name: float(row[f"p_{name}"]) for name in classes},
                **{column: row[column] for column in _TEXTS},
            )
            for row in rows
        ]
        pacs, model = (rows[0][column] if rows else "" for column in _LAST)
    except (ValueError, KeyError, AttributeError, csv.Error):
        raise fault from None
    return Worklist(pacs, model, tuple(classes), entries)


def _as_typed(cell: str) -> str:
    """Without the quote that keeps a spreadsheet from running it."""
    guarded = cell.startswith("'") and cell[1:].lstrip().startswith(("=", "+", "-", "@"))
    return cell[guarded:]
