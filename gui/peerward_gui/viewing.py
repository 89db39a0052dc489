"""Gives the viewer its place among the screens."""

from peerward_gui.link import SiteLink
from peerward_gui.page import LivePage
from peerward_gui.viewer.page import ViewerPage
from peerward_gui.widgets.layout import column


class ViewingPage(LivePage):
    needs_daemon = False

    def __init__(self, link: SiteLink) -> None:
        super().__init__(link)
        self.viewer = ViewerPage(link.home)
        self.setLayout(column(self.viewer))

    def refresh(self) -> None:
        self.viewer.set_studies(self.link.studies)

    def shut_down(self) -> None:
        self.viewer.shut_down()
