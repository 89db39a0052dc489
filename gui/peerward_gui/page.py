"""What every screen is: a title, its actions, and a body that mirrors the site's status."""

from collections.abc import Callable

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from peerward_gui.link import SiteLink
from peerward_gui.theme.tokens import LARGE, PAGE
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import Item, column, row
from peerward_gui.widgets.text import Elided


class LivePage(QWidget):
    needs_daemon = True

    def __init__(self, link: SiteLink) -> None:
        super().__init__()
        self.link = link
        link.changed.connect(self._refresh_if_shown)

    def refresh(self) -> None:
        """Called when it is shown, and after each poll while it is. `link.status` is filled."""

    def shut_down(self) -> None:
        """The window is closing."""

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh_if_shown()

    def _refresh_if_shown(self) -> None:
        if self.isVisible() and self.link.watched and self.link.status:
            self.refresh()


class Page(LivePage):
    def __init__(self, link: SiteLink, title: str, subtitle: str, *actions: Item) -> None:
        super().__init__(link)
        self.title, self.subtitle = Elided(title, "title"), Elided(subtitle, "muted")
        self.header = row((column(self.title, self.subtitle, gap=2), 1), *actions)
        self.activity = Activity(link.home)
        self.body = column(self.header, self.activity, gap=LARGE)
        self.body.setContentsMargins(PAGE, LARGE, PAGE, PAGE)
        self.setLayout(self.body)

    def add_way_back(self, go_back: Callable[[], object]) -> Button:
        back = Button("", go_back, "quiet", "back")
        back.setAccessibleName("Back")
        back.setShortcut("Alt+Left")
        self.header.insertWidget(0, back)
        return back
