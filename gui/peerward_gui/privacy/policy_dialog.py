"""Changing what this site demands of every study."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QSpinBox, QWidget

from peerward_agent.control import requests
from peerward_gui.theme.tokens import MEDIUM
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import Dialog
from peerward_gui.widgets.layout import grid
from peerward_gui.widgets.text import Label

_LIMITS = {
    "max_epsilon": ("Require differential privacy, at this epsilon or less", 8.0),
    "budget": ("Limit the epsilon that a patient spends over all studies", 20.0),
}
_COUNTS = {
    "minimum_patients": "Send nothing that rests on fewer patients than",
    "colluders": "Colluding sites that shared noise must hold against",
}
_TEXT = (
    "No plan can override it. It is checked at approval and before every round, so a running study"
    " that falls short of it stops at this site."
)


class PolicyDialog(Dialog):
    def __init__(
        self, parent: QWidget, home: Path, policy: dict[str, Any], saved: Callable[[], None]
    ) -> None:
        super().__init__(parent, "This site's policy", _TEXT, 580)
        self.ticks = {key: QCheckBox(text) for key, (text, _) in _LIMITS.items()}
        self.limits = {key: QDoubleSpinBox(minimum=0.01, maximum=1e6) for key in _LIMITS}
        self.counts = {key: QSpinBox(minimum=1, maximum=10**6) for key in _COUNTS}
        self.secure = QCheckBox("Require secure aggregation")
        self.secure.setChecked(policy["secure_aggregation"])
        lines: list[tuple[QWidget, QWidget, str]] = []
        for key, (text, usual) in _LIMITS.items():
            tick, limit = self.ticks[key], self.limits[key]
            limit.setValue(policy[key] or usual)
            limit.setEnabled(False)
            tick.toggled.connect(limit.setEnabled)
            tick.setChecked(policy[key] is not None)
            lines.append((tick, limit, text))
        for key, text in _COUNTS.items():
            self.counts[key].setValue(policy[key])
            lines.append((Label(text), self.counts[key], text))
        form = grid(1, 0, gap=MEDIUM)
        form.addWidget(self.secure, 0, 0)
        for at, (words, editor, name) in enumerate(lines, start=1):
            editor.setAccessibleName(name)
            editor.setFixedWidth(110)
            form.addWidget(words, at, 0)
            form.addWidget(editor, at, 1)
        self._before, self.activity = self._read(), Activity(home)
        self.save = Button("Save", self._save, "primary")
        self.accepted.connect(saved)
        self.fill(form, self.activity, action=self.save)

    def _read(self) -> dict[str, Any]:
        return {
            **{
                k: box.value() if self.ticks[k].isChecked() else None
                for k, box in self.limits.items()
            },
            **{key: box.value() for key, box in self.counts.items()},
            "secure_aggregation": self.secure.isChecked(),
        }

    def _save(self) -> None:
        """Only what was changed here, as a box may round what a command has set."""
        changes = {key: now for key, now in self._read().items() if now != self._before[key]}
        request = requests.SetPolicy(changes=changes)
        self.activity.ask("", request, lambda _: self.accept(), self.save)
