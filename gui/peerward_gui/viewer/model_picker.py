"""Choosing the model: a study of this site, or an exported file."""

from pathlib import Path

from PySide6.QtWidgets import QWidget

from peerward_gui.studies.standing import study_names
from peerward_gui.viewer.models import Source
from peerward_gui.viewer.session import Session
from peerward_gui.viewer.toolbar import ICONS
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.dialogs import choose_path
from peerward_gui.widgets.fields import Choices
from peerward_gui.widgets.layout import row
from peerward_gui.widgets.text import Label


class ModelPicker(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._files: dict[Path, str] = {}
        self.choice = Choices()
        self.choice.setAccessibleName("Model")
        self.choice.setPlaceholderText("Choose a model")
        self.choice.setFixedWidth(230)
        self.choice.activated.connect(self._chosen)
        self.newer = Button("", self._reload, "quiet")
        self.compare = Button("Side by side", self._compare, drawing=ICONS / "compare.svg")
        self.compare.setCheckable(True)
        self.setLayout(row(self.newer, Label("Model", "muted"), self.choice, self.compare))

    def mirror(self) -> None:
        models, study = self._session.models, self._session.study
        if isinstance(models.source, Path):
            self._files[models.source] = models.source.name
        if not self.choice.view().isVisible():
            offered: dict[Source | None, str] = {}
            offered |= study_names(self._session.studies).items()
            offered |= self._files.items()
            self.choice.offer(offered | {None: "An exported model file…"}, models.source)
            if models.source not in offered:
                self.choice.setCurrentIndex(-1)
        model = models.main.model
        # A running study's model moves on, but the worklist must not change while it is read.
        self.newer.setVisible(bool(study and model and study["model_id"] != model.model_id))
        self.newer.say(f"Use round {study['rounds_done']:,}" if study else "")
        finished = bool(study and model and study["state"] == "done")
        possible = finished and self.newer.isHidden()
        self.compare.setEnabled(possible or models.comparing)
        self.compare.setChecked(models.comparing)
        self.compare.setToolTip(
            "Show the model that this site trained alone beside the federated one (C)"
            if possible
            else "Choose a finished study, to compare its model with this site's own"
        )

    def _chosen(self) -> None:
        choose = self._session.choose_model
        if source := self.choice.value:
            choose(source)
        else:
            choose_path(self, "Choose a model", "file", choose, "Models (*.safetensors)")
        self.mirror()

    def _reload(self) -> None:
        if source := self._session.models.source:
            self._session.choose_model(source)

    def _compare(self) -> None:
        self._session.models.compare(self.compare.isChecked())
