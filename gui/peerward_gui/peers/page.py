"""Who is on the roster, who is online, and what is moving."""

import time
from typing import Any

from peerward_agent.control import requests
from peerward_gui.link import SiteLink
from peerward_gui.page import Page
from peerward_gui.peers.dialogs import JoinDialog, show_diagnosis, show_invitation
from peerward_gui.peers.network import COLUMNS, Network
from peerward_gui.peers.picture import NetworkPicture
from peerward_gui.theme.tokens import LARGE, TIGHT
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import confirm
from peerward_gui.widgets.layout import Card, add, column, panel, row
from peerward_gui.widgets.notices import EmptyState
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Elided, Label


class PeersPage(Page):
    def __init__(self, link: SiteLink) -> None:
        self.check = Button("Check connections", self._check)
        self.invite = Button("Invite a site", self._invite, "primary", "plus")
        super().__init__(link, "Peers", "", self.check, self.invite)
        self._network = Network()
        self.picture, self.table = NetworkPicture(), Table("Peers", COLUMNS)
        self._name, self._facts = Elided(role="heading"), Label(role="muted", wrap=True)
        self.remove = Button("Remove…", self._remove, "danger")
        about = column(self._name, self._facts, gap=TIGHT)
        self._details = Card("", row((about, 1), column(self.remove, None), gap=LARGE))
        legend = "Moving dots are models and updates on their way: blue out, green in."
        picture = Card("Network", (self.picture, 1), Label(legend, "caption", wrap=True))
        roster = column((Card("Roster", (self.table, 1)), 1), self._details, gap=LARGE)
        self._content = panel(row((picture, 2), (roster, 3), gap=LARGE))
        self._empty = EmptyState(
            "peers",
            "No peers yet",
            "A study needs two sites or more. Send another hospital an invitation, or use one that"
            " you were sent.",
            Button("Invite a site", self._invite),
            Button("Join with an invitation", lambda: JoinDialog(self, link)),
        )
        add(self.body, (self._content, 1), (self._empty, 1))
        self.table.chosen.connect(self._show_selected)
        self.picture.picked.connect(self.table.choose)

    def refresh(self) -> None:
        status = self.link.status
        self._network.take(status["peers"], time.monotonic())
        where = f"listens on {status['listen']}" if status["listen"] else "only dials out"
        self.subtitle.setText(f"This site {where}. Its key is {status['id'][:12]}.")
        self._content.setVisible(bool(status["peers"]))
        self.check.setVisible(bool(status["peers"]))
        self._empty.setVisible(not status["peers"])
        self.table.fill(self._network.rows())
        self._show_selected()

    def _show_selected(self) -> None:
        peer = self._network.peers.get(self.table.key or "")
        self.picture.mirror(self.link.status["name"], self._network.peers, self.table.key)
        self._details.setVisible(peer is not None)
        if peer:
            self._name.setText(peer.name)
            self._facts.setText("\n".join(peer.facts()))

    def _invite(self) -> None:
        self.activity.ask("", requests.Invite(), lambda made: show_invitation(self, made))

    def _check(self) -> None:
        step = "Trying each peer's addresses"
        self.activity.ask(step, requests.Doctor(), lambda r: show_diagnosis(self, r), self.check)

    def _remove(self) -> None:
        request = requests.RemovePeer(peer=self._name.text())
        text = (
            "This site will refuse it from now on, and that cannot be undone. Studies that you"
            " share are paused here, and proposed again without it."
        )
        confirm(
            self,
            f"Remove {request.peer}?",
            text,
            "Remove",
            lambda: self.activity.ask("Removing it", request, self._removed, self.remove),
        )

    def _removed(self, reply: dict[str, Any]) -> None:
        studies = (f"{name}: {what}" for name, what in reply["studies"].items())
        self.activity.say("\n".join([f"Removed {reply['removed']}.", *studies]), "neutral")
        self.link.poll()
