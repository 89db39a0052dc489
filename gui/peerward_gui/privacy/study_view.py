"""What protects one study, and how the membership attack fared on each round's model."""

from typing import Any

from PySide6.QtWidgets import QWidget

from peerward_agent.cli import privacy_text as text
from peerward_gui.cells import Cell, Column
from peerward_gui.theme.tokens import LARGE, MEDIUM
from peerward_gui.widgets.figures import points
from peerward_gui.widgets.layout import Card, add, column, empty, row
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Label

_COLUMNS = list(map(Column, text.AUDIT_HEADER, (62, 120, 0, 120, 124)))


class StudyView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._summary, self._points = Label(role="strong", wrap=True), column(gap=MEDIUM)
        self.audit = Table("Membership audit", _COLUMNS, most_rows=8)
        self._method = Label(role="muted", wrap=True)
        protection = Card("Protections", self._summary, self._points, None)
        audit = Card("Membership audit", self._method, self.audit, None)
        audit.setMinimumWidth(640)
        self.setLayout(row((protection, 2), (audit, 3), gap=LARGE))

    def mirror(self, study: dict[str, Any]) -> None:
        self._summary.setText(text.protection_in_words(study)[0])
        empty(self._points)
        add(self._points, points(study["protects"], "good", "good"))
        add(self._points, points(study["does_not"], "warning", "warning"))
        attacks = sorted(study["audit"], key=lambda attack: -attack["round"])
        self.audit.fill(
            {
                said[0]: [
                    *map(Cell, said[:-1]),
                    Cell(said[-1], "danger" if a["leaks"] else "neutral"),
                ]
                for a, said in zip(attacks, text.audit_rows(attacks), strict=True)
            }
        )
        self.audit.setVisible(bool(attacks))
        self._method.setText(text.AUDIT_METHOD if attacks else text.NO_AUDIT)
