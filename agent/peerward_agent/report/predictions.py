"""Predictions as rows, and as a CSV file that is safe to open in a spreadsheet."""

import csv
from collections.abc import Sequence
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging.cases import Cases
from peerward_agent.report.scores import decide

Row = dict[str, str | float]


def prediction_rows(
    cases: Cases, probabilities: NDArray[np.float32], multi_label: bool
) -> list[Row]:
    classes = np.array(cases.classes)
    return [
        {
            "image": case.image,
            "prediction": "|".join(classes[called]),
            **{f"p_{name}": round(float(p), 6) for name, p in zip(classes, chances, strict=True)},
        }
        for case, chances, called in zip(
            cases, probabilities, decide(probabilities, multi_label), strict=True
        )
    ]


def write_csv(rows: Sequence[Row], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows(map(_inert, row.values()) for row in rows)


def _inert(cell: str | float) -> str | float:
    """A spreadsheet would run a file's or a class's name that looks like a formula."""
    risky = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if risky else cell
