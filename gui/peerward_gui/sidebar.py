"""The way between screens, and how the site is doing."""

from functools import partial
from typing import get_args

from PySide6.QtCore import Qt
from PySide6.QtGui import QActionGroup, QKeySequence
from PySide6.QtWidgets import QFrame, QMenu

from peerward_gui.link import SiteLink
from peerward_gui.screens import SCREENS
from peerward_gui.studies.standing import to_decide
from peerward_gui.theme.current import Choice, theme
from peerward_gui.theme.tokens import LARGE, MEDIUM, SMALL, TIGHT
from peerward_gui.widgets.buttons import Button, Picture
from peerward_gui.widgets.dialogs import confirm
from peerward_gui.widgets.layout import column, row, rule
from peerward_gui.widgets.text import Elided, Label

_STATES = {"connecting": "Starting…", "stopped": "Stopped", "failed": "Not running"}


class Sidebar(QFrame):
    def __init__(self, link: SiteLink) -> None:
        super().__init__()
        self.setObjectName("sidebar")
        self.setFixedWidth(200)
        self._link = link
        self.buttons = {key: self._entry(key, place) for place, key in enumerate(SCREENS, 1)}
        self.badge = Label(role="pill")
        self.buttons["studies"].setLayout(row(None, self.badge, margin=TIGHT + 2))
        self.site, self.state = Elided(role="strong"), Elided(role="caption")
        self.power = Button(" Stop this site", self._stop, "sidebar", "power")
        self.appearance = Button(" Appearance", self._offer_themes, "sidebar", "theme")
        self.themes = self._themes()
        brand = row(Picture("logo", 28), (Label("Peerward", "heading"), 1))
        brand.setContentsMargins(TIGHT + 2, SMALL, 0, LARGE)
        who = column(self.site, self.state, gap=2)
        who.setContentsMargins(MEDIUM, SMALL, 0, SMALL)
        foot = rule(), who, self.appearance, self.power
        self.setLayout(column(brand, *self.buttons.values(), None, *foot, gap=2, margin=MEDIUM))
        link.changed.connect(self._mirror)
        self._mirror()

    def mark(self, page: str) -> None:
        for key, button in self.buttons.items():
            button.setChecked(key == page)

    def _entry(self, key: str, place: int) -> Button:
        screen = SCREENS[key]
        button = Button(f" {screen.title}", partial(self._link.go, key), "sidebar", screen.drawing)
        button.setCheckable(True)
        if place < 10:
            button.setShortcut(QKeySequence(f"Ctrl+{place}"))
            button.setToolTip(button.shortcut().toString(QKeySequence.SequenceFormat.NativeText))
        return button

    def _offer_themes(self) -> None:
        self.themes.popup(self.appearance.mapToGlobal(self.appearance.rect().topRight()))

    def _themes(self) -> QMenu:
        menu = QMenu(self)
        group = QActionGroup(menu)
        for choice in get_args(Choice):
            action = menu.addAction("As the system" if choice == "system" else choice.capitalize())
            action.setCheckable(True)
            action.setChecked(choice == theme().choice)
            action.setActionGroup(group)
            action.triggered.connect(lambda _=False, choice=choice: theme().choose(choice))
        return menu

    def _mirror(self) -> None:
        link = self._link
        peers = link.status.get("peers", [])
        online = f"Peers online: {sum(peer['online'] for peer in peers)} of {len(peers)}"
        self.site.setText(link.status.get("name", "This site"))
        self.state.setText(_STATES.get(link.state, online if peers else "No peers yet"))
        self.power.setVisible(link.keeper.may_start and link.state == "connected")
        waiting = sum(map(to_decide, link.studies))
        self.badge.setText(str(waiting))
        self.badge.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.badge.setVisible(waiting > 0)

    def _stop(self) -> None:
        text = (
            "This site goes offline and stops training. The others go on if enough of them"
            " remain, and it catches up when you start it again."
        )
        confirm(self, "Stop this site?", text, "Stop", self._link.stop_site)
