"""CSV files that are safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from peerward_agent.files import replacing
from peerward_agent.imaging.cases import Cases
from peerward_agent.report.predictions import Predictions

Row = dict[str, str | float]


def prediction_rows(cases: Cases, predictions: Predictions) -> list[Row]:
    classes = np.array(predictions.classes)
    return [
        {
            "image": case.image,
            "prediction": "|".join(classes[called]),
            **{f"p_{name}": round(float(p), 6) for name, p in zip(classes, chances, strict=True)},
        }
        for case, chances, called in zip(
            cases, predictions.probabilities, predictions.calls, strict=True
        )
    ]


def labelled_rows(cases: Cases, predictions: Predictions) -> list[Row]:
    classes = np.array(predictions.classes)
    return [
        row | {"label": "|".join(classes[truth == 1]), "patient": case.patient}
        for row, case, truth in zip(
            prediction_rows(cases, predictions), cases, predictions.targets, strict=True
        )
    ]


def as_lines(rows: Sequence[Row]) -> list[Iterable[str | float]]:
    return [rows[0].keys(), *(row.values() for row in rows)]


def write_csv(lines: Iterable[Iterable[str | float]], file: TextIO) -> None:
    csv.writer(file, lineterminator="\n").writerows(map(_inert, line) for line in lines)


def save_csv(lines: Iterable[Iterable[str | float]], out: Path) -> None:
    with replacing(out) as path, path.open("w", encoding="utf-8", newline="") as file:
        write_csv(lines, file)


def _inert(cell: str | float) -> str | float:
    """A spreadsheet would run a file's, a class's or a site's name that looks like a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell
