"""The sidebar's screens, in order. To add one, write a `Page` and give it a line here."""

from importlib import import_module
from typing import Any, NamedTuple


class Screen(NamedTuple):
    title: str
    drawing: str
    module: str
    name: str

    def load(self) -> Any:
        """Its class. Importing takes too long for the window's thread."""
        return getattr(import_module(f"peerward_gui.{self.module}"), self.name)


SCREENS = {
    "peers": Screen("Peers", "peers", "peers.page", "PeersPage"),
    "data": Screen("Data", "data", "data.page", "DataPage"),
    "studies": Screen("Studies", "studies", "studies.page", "StudiesPage"),
    "monitor": Screen("Monitor", "monitor", "monitor.page", "MonitorPage"),
    "results": Screen("Results", "results", "results.page", "ResultsPage"),
    "viewer": Screen("Viewer", "viewer", "viewing", "ViewingPage"),
    "pacs": Screen("PACS", "archive", "pacs.page", "PacsPage"),
    "privacy": Screen("Privacy", "lock", "privacy.page", "PrivacyPage"),
    "audit": Screen("Audit trail", "audit", "audit.page", "AuditPage"),
}
