"""The list of studies, from which one is reviewed or proposed."""

from functools import cached_property
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedLayout

from peerward_gui.link import SiteLink
from peerward_gui.page import LivePage, Page
from peerward_gui.studies.form import ProposalForm
from peerward_gui.studies.review import Review
from peerward_gui.studies.standing import COLUMNS, study_rows
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import Card, add
from peerward_gui.widgets.notices import EmptyState
from peerward_gui.widgets.table import Table

_NO_STUDY = "Proposals from other sites appear here by themselves. Or propose one of your own."
_NO_PEER = "A study needs two sites or more. Invite another on the Peers screen first."


class StudiesPage(LivePage):
    def __init__(self, link: SiteLink) -> None:
        super().__init__(link)
        self.propose = Button("Propose a study", self._show_form, "primary", "plus")
        subtitle = "Open a study to read its plan. Nothing is shared until you approve it."
        self._list = Page(link, "Studies", subtitle, self.propose)
        self.table = Table("Studies", COLUMNS)
        self.table.viewport().setCursor(Qt.CursorShape.PointingHandCursor)
        self._card, self._empty = Card("", self.table), EmptyState("studies", "", "")
        add(self._list.body, (self._card, 1), (self._empty, 1))
        self._stack = QStackedLayout(self)
        self._stack.addWidget(self._list)
        self.table.opened.connect(self.open_study)

    @cached_property
    def review(self) -> Review:
        made = Review(self.link, lambda draft: self._show_form() if draft else self._show_list())
        self._stack.addWidget(made)
        return made

    @cached_property
    def form(self) -> ProposalForm:
        made = ProposalForm(self.link, self._show_list, self._show_draft)
        self._stack.addWidget(made)
        return made

    def refresh(self) -> None:
        studies, peers = self.link.studies, bool(self.link.status["peers"])
        self.table.fill(study_rows(studies))
        self._card.setVisible(bool(studies))
        self._empty.setVisible(not studies)
        self._empty.say("No studies yet", _NO_STUDY if peers else _NO_PEER)
        self.propose.setEnabled(peers)

    def open_study(self, study: str) -> None:
        self.link.study = study
        self.review.show_study(study)
        self._stack.setCurrentWidget(self.review)

    def _show_list(self) -> None:
        self._stack.setCurrentWidget(self._list)
        self.table.setFocus()

    def _show_form(self) -> None:
        self._stack.setCurrentWidget(self.form)

    def _show_draft(self, plan: dict[str, Any]) -> None:
        self.review.show_draft(plan)
        self._stack.setCurrentWidget(self.review)
