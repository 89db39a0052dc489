"""Who takes part in a study, what leaves this site, and what protects it."""

from typing import Any

from PySide6.QtWidgets import QWidget

from peerward_agent.cli.study_text import settings_in_words
from peerward_gui.studies.plan_words import COLUMNS, purpose, site_rows
from peerward_gui.theme.tokens import LARGE
from peerward_gui.widgets.fields import Disclosure
from peerward_gui.widgets.figures import points
from peerward_gui.widgets.layout import Card, add, column, empty
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Label


class PlanView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._purpose, self._settings = Label(wrap=True), Label(role="muted", wrap=True)
        self.sites = Table("Sites", COLUMNS, whole=True)
        self.leaves, self.protection = column(), column()
        cards = (
            Card("What it trains", self._purpose, Disclosure("Every setting", self._settings)),
            Card("Who takes part", self.sites),
            Card("What leaves this site, if you approve", self.leaves),
            Card("What protects it", self.protection),
        )
        self.setLayout(column(*cards, gap=LARGE))

    def mirror(self, study: dict[str, Any]) -> None:
        self._purpose.setText("\n".join(purpose(study)))
        self._settings.setText("\n\n".join(settings_in_words(study["settings"])))
        self.sites.fill(site_rows(study))
        empty(self.leaves)
        add(self.leaves, points(study["leaves"], "leaves", "accent"))
        empty(self.protection)
        privacy = study["privacy"]
        add(self.protection, Label(privacy["summary"], "strong", wrap=True))
        add(self.protection, points(privacy["protects"], "good", "good"))
        if privacy["does_not"]:
            add(self.protection, points(privacy["does_not"], "warning", "warning"))
