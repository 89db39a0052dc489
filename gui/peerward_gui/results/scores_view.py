"""The shared model on this site's test patients."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from peerward_agent.imaging.notes import counted
from peerward_gui.quantities import decimal
from peerward_gui.results import readout
from peerward_gui.results.confusion import Confusion
from peerward_gui.theme.tokens import LARGE, SMALL
from peerward_gui.widgets.figures import Figure
from peerward_gui.widgets.layout import Card, column, row
from peerward_gui.widgets.plot import Line, Plot
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Label

_SCORES = {"auc": "AUC", "sensitivity": "sensitivity", "specificity": "specificity"}


class ScoresView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.figures = {key: Figure(f"Mean {name} of the classes") for key, name in _SCORES.items()}
        self._tested = Figure("Tested on")
        self.roc, self.confusion = Plot("ROC curves"), Confusion()
        self.roc.setMinimumHeight(220)
        self.classes, self._axes = Table("Classes", readout.CLASSES, True), Label(role="caption")
        across = Label("False positive rate", "caption")
        across.setAlignment(Qt.AlignmentFlag.AlignCenter)
        plot = column(Label("Sensitivity", "caption"), (self.roc, 1), across, gap=0)
        roc = Card("ROC", (plot, 1), self.classes)
        roc.body.setSpacing(SMALL)
        hint = Label("Click a cell to open its cases.", "caption")
        confusion = Card("Confusion matrix", self._axes, (self.confusion, 1), beside=hint)
        confusion.body.setSpacing(SMALL)
        figures = row(*((f, 1) for f in (*self.figures.values(), self._tested)), gap=LARGE)
        self.setLayout(column(figures, (row((roc, 1), (confusion, 1), gap=LARGE), 1), gap=LARGE))

    def mirror(self, test: dict[str, Any]) -> None:
        for key, figure in self.figures.items():
            estimate = test["scores"][key]
            note = (
                f"95% interval {readout.interval(estimate)}"
                if estimate["low"] is not None
                else "No interval"
            )
            figure.say(decimal(estimate["value"]), note)
        self._tested.say(counted(test["patients"], "patient"), counted(test["images"], "image"))
        drawn = ((at, one) for at, one in enumerate(test["classes"]) if one["roc"])
        lines = {f"class {at}": Line(one["roc"][0], one["roc"][1], at) for at, one in drawn}
        self.roc.draw(lines | {"chance": Line((0, 1), (0, 1), -1, dashed=True)})
        self.roc.frame((0, 1), (0, 1))
        self.classes.fill(readout.class_rows(test))
        self.confusion.fill(*readout.matrix(test))
        called = "Rows are your labels, and columns what the model called."
        self._axes.setText("Each finding, by outcome." if test["multi_label"] else called)
