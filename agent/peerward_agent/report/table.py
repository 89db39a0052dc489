"""A table of the report, as a person reads it and as a spreadsheet does."""

from collections.abc import Sequence
from dataclasses import dataclass

from peerward_agent.report.bootstrap import Estimate

Cell = str | int | float | Estimate | None
"""None is undefined."""

UNDEFINED = "undefined"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    labels: int = 1
    """How many columns, from the left, name the row."""
    decimals: int = 3

    def lines(self) -> list[list[str | float]]:
        """For a CSV file, where a score's interval takes two more columns."""
        wide = [any(isinstance(cell, Estimate) for cell in c) for c in zip(*self.rows, strict=True)]
        lines: list[list[str | float]] = [[] for _ in range(len(self.rows) + 1)]
        for at, name in enumerate(self.header):
            lines[0] += [name, f"{name}, low", f"{name}, high"] if wide[at] else [name]
            for line, row in zip(lines[1:], self.rows, strict=True):
                cell = row[at]
                value, *ends = vars(cell).values() if isinstance(cell, Estimate) else (cell,)
                line.append(UNDEFINED if value is None else _rounded(value))
                if wide[at]:
                    line += ["" if end is None else _rounded(end) for end in ends or (None, None)]
        return lines


def shown(cell: Cell, decimals: int = 3) -> str:
    """Without its interval."""
    value = cell.value if isinstance(cell, Estimate) else cell
    if value is None:
        return UNDEFINED
    if isinstance(value, str):
        return value
    return f"{value:,}" if isinstance(value, int) else f"{value:z,.{decimals}f}"


def shown_interval(cell: Cell) -> str:
    if not isinstance(cell, Estimate) or cell.low is None:
        return ""
    return f"{shown(cell.low)} to {shown(cell.high)}"


def shown_whole(cell: Cell) -> str:
    ends = shown_interval(cell)
    return f"{shown(cell)} ({ends})" if ends else shown(cell)


def _rounded(value: str | float) -> str | float:
    return value if isinstance(value, str) else round(value, 6)
