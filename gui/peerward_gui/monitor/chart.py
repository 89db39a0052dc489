"""One measure by round and site, or why there is none."""

from collections.abc import Mapping

from PySide6.QtCore import Qt

from peerward_gui.monitor.curves import Series
from peerward_gui.theme.tokens import SMALL
from peerward_gui.widgets.layout import Card, add
from peerward_gui.widgets.plot import Line, Plot
from peerward_gui.widgets.text import Label


class Chart(Card):
    def __init__(self, heading: str, note: str, ceiling: float | None = None) -> None:
        super().__init__(heading, beside=Label(note, "caption"))
        self.plot, self.why = Plot(heading, whole_x=True), Label(role="muted", wrap=True)
        self.why.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._ceiling = ceiling
        self.body.setSpacing(SMALL)
        add(self.body, (self.plot, 1), (self.why, 1))

    def mirror(self, series: Series, colours: Mapping[str, int], rounds: int, why: str) -> None:
        self.plot.setVisible(bool(series))
        self.why.setVisible(not series)
        self.why.setText(why)
        self.plot.draw({site: Line(*curve, colours[site]) for site, curve in series.items()})
        if series:
            low = min(min(values) for _, values in series.values())
            high = max(max(values) for _, values in series.values())
            span = (min(low, 0.5), self._ceiling) if self._ceiling else (0, 1.05 * high or 1)
            self.plot.frame((1, max(2, rounds)), span)
