"""What the Results screen says, from the daemon's answer to `Results`."""

from typing import Any, NamedTuple

from peerward_gui.cells import Cell, Column, Rows
from peerward_gui.quantities import NONE, decimal

CLASSES = Column("Class"), Column("AUC", 64, True), Column("95% interval", 124, True)
MODELS = Column("Model"), Column("AUC", 64, True), Column("95% interval", 124, True)
SITES = Column("Site"), Column("Test patients", 110, True), Column("AUC", 80, True)
_OUTCOMES = "Found", "Missed", "False alarm", "Ruled out"


class Square(NamedTuple):
    """A cell of the confusion matrix."""

    cases: list[str]
    share: float
    """Of the cases that have the same label."""
    right: bool
    title: str


def interval(estimate: dict[str, Any]) -> str:
    low, high = estimate["low"], estimate["high"]
    return NONE if low is None else f"{decimal(low)} to {decimal(high)}"


def class_rows(test: dict[str, Any]) -> Rows:
    return {
        one["name"]: [Cell(one["name"], series=at), *_scored(one["auc"])]
        for at, one in enumerate(test["classes"])
    }


def model_rows(comparison: dict[str, Any]) -> Rows:
    return {name: [Cell(name), *_scored(of["auc"])] for name, of in comparison["models"].items()}


def site_rows(sites: list[dict[str, Any]]) -> Rows:
    def shown(value: Any, form: str) -> Cell:
        return Cell("Withheld", muted=True) if value is None else Cell(format(value, form))

    return {
        site["name"]: [Cell(site["name"]), shown(site["patients"], ","), shown(site["auc"], ".3f")]
        for site in sites
    }


def matrix(test: dict[str, Any]) -> tuple[list[str], list[str], list[list[Square]]]:
    """The names of its rows and of its columns, and its cells."""
    names, multi_label = [one["name"] for one in test["classes"]], test["multi_label"]

    def square(row: int, at: int) -> Square:
        cells = test["classes"][row]["cells"]
        alike = cells[at // 2 * 2 :][:2] if multi_label else cells
        share = len(cells[at]) / max(1, sum(map(len, alike)))
        if multi_label:
            return Square(cells[at], share, at in (0, 3), f"{names[row]}: {_OUTCOMES[at].lower()}")
        return Square(cells[at], share, at == row, f"Labelled {names[row]}, called {names[at]}")

    across = list(_OUTCOMES) if multi_label else names
    return names, across, [[square(r, at) for at in range(len(across))] for r in range(len(names))]


def _scored(estimate: dict[str, Any]) -> list[Cell]:
    return [Cell(decimal(estimate["value"]), strong=True), Cell(interval(estimate), muted=True)]
