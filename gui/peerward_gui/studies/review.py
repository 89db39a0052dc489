"""One study or draft: its plan, and beside it what this site can do about it."""

from collections.abc import Callable
from typing import Any

from peerward_agent.control import requests
from peerward_agent.imaging.notes import some
from peerward_gui.link import SiteLink
from peerward_gui.page import Page
from peerward_gui.remedies import for_the_window
from peerward_gui.studies.decision import Decision
from peerward_gui.studies.offer import Offer
from peerward_gui.studies.plan_view import PlanView
from peerward_gui.studies.standing import standing, to_decide
from peerward_gui.theme.tokens import LARGE
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import confirm
from peerward_gui.widgets.layout import Card, add, column, keep_room, panel, row, scrolling
from peerward_gui.widgets.text import Label, Pill


class Review(Page):
    def __init__(self, link: SiteLink, go_back: Callable[[bool], None]) -> None:
        """`go_back` is told whether this is a draft, which belongs back in its form."""
        self.pill = Pill()
        super().__init__(link, "", "", self.pill)
        self.back = self.add_way_back(lambda: go_back(self._study is None))
        self._study: str | None = None
        self._seen: object = None
        self._considered: str | None = None
        self.plan, self.decision = PlanView(), Decision(link, self.back)
        self._words = Label(wrap=True)
        self.follow = Button("", self._follow, "primary")
        self.leave = Button("Leave…", self._leave, "danger")
        self._part = Card("This site", self._words, row((self.follow, 1), self.leave))
        side = scrolling(column(self.decision, self._part, None))
        side.setFixedWidth(356)
        self._content = panel(row((scrolling(column(self.plan, None)), 1), side, gap=LARGE))
        keep_room(self._content)
        add(self.body, (self._content, 1))
        self.decision.decided.connect(self._decided)

    def show_study(self, study: str) -> None:
        self._study, self._seen, self._considered = study, None, None
        self._content.hide()
        self.refresh()

    def show_draft(self, plan: dict[str, Any]) -> None:
        self._study = None
        self.activity.clear()
        self.title.setText(plan["name"])
        self.subtitle.setText("Nothing has been sent yet. This is what the other sites will read.")
        self.pill.say("Draft", "neutral")
        self.plan.mirror(plan)
        self.decision.consider(Offer(plan, self._own_name(plan)))
        self._lay_out(deciding=True)

    def refresh(self) -> None:
        if not (study := next((s for s in self.link.studies if s["id"] == self._study), None)):
            return
        self.title.setText(study["name"])
        self.subtitle.setText(f"Proposed by {study['proposer']}. Plan {study['id'][:12]}.")
        self.pill.say(*standing(study))
        undecided = study["waiting_for"] if study["state"] == "proposed" else None
        if (seen := (study["state"], study["decision"], undecided)) != self._seen:
            self._seen = seen
            self.activity.ask("", requests.Show(study=study["id"], last=0), self._mirror)

    def _mirror(self, study: dict[str, Any]) -> None:
        self.plan.mirror(study)
        if to_decide(study) and self._considered != study["id"]:
            self._considered = study["id"]
            self.decision.consider(Offer(study, self._own_name(study)))
        approved, self._done = study["decision"] == "approved", study["state"] == "done"
        words = "It takes part in this study." if approved else ""
        if approved and study["state"] == "proposed":
            words = f"It has approved. Still to decide: {some(study['waiting_for'], 8)}."
        self._words.setText(for_the_window(study["detail"] or words))
        self.follow.say("See the results" if self._done else "Follow it in the monitor")
        self.follow.setVisible(approved)
        self.leave.setVisible(approved and study["state"] not in ("done", "left"))
        self._lay_out(to_decide(study))

    def _lay_out(self, deciding: bool) -> None:
        self.decision.setVisible(deciding)
        self._part.setVisible(not deciding)
        self._content.show()

    def _own_name(self, plan: dict[str, Any]) -> str:
        return next(str(s["name"]) for s in plan["sites"] if s["id"] == self.link.status["id"])

    def _decided(self, study: dict[str, Any]) -> None:
        self._study = self.link.study = study["id"]
        self._mirror(study)
        self.link.poll()

    def _follow(self) -> None:
        self.link.study = self._study
        self.link.go("results" if self._done else "monitor")

    def _leave(self) -> None:
        assert self._study
        request = requests.Leave(study=self._study)
        text = "This is for good. What it has sent stays in the model, and it gets no later model."
        confirm(
            self,
            f"Leave {self.title.text()}?",
            text,
            "Leave",
            lambda: self.activity.ask("Leaving", request, self._decided),
        )
