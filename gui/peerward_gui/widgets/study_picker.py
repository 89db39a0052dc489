"""Chooses the study in view, which several screens share."""

from collections.abc import Callable
from typing import Any

from peerward_gui.link import SiteLink
from peerward_gui.studies.standing import study_names
from peerward_gui.widgets.fields import Choices


class StudyPicker(Choices):
    def __init__(self, link: SiteLink, offered: Callable[[dict[str, Any]], bool]) -> None:
        super().__init__()
        self._link, self._offered = link, offered
        self.setAccessibleName("Study")
        self.setFixedWidth(220)
        self.activated.connect(self._chosen)

    def study(self) -> dict[str, Any] | None:
        """The one in view if it is on offer, and else the newest."""
        studies = {s["id"]: s for s in reversed(self._link.studies) if self._offered(s)}
        self.offer(study_names(studies.values()), self._link.study)
        self.setVisible(len(studies) > 1)
        return studies.get(self.value)

    def _chosen(self) -> None:
        self._link.study = self.value
        self._link.changed.emit()
