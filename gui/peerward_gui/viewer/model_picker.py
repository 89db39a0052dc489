"""Choosing the model: a study of this site, or an exported file."""

from pathlib import Path

from PySide6.QtWidgets import QComboBox, QFileDialog, QWidget

from peerward_gui.viewer.models import Source
from peerward_gui.viewer.session import Session
from peerward_gui.viewer.toolbar import ICONS
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import row
from peerward_gui.widgets.text import Label

_FROM_FILE = "An exported model file…"


class ModelPicker(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._offered: dict[Source, str] = {}
        self.choice = QComboBox()
        self.choice.setAccessibleName("Model")
        self.choice.setPlaceholderText("Choose a model")
        self.choice.setFixedWidth(230)
        self.choice.addItem(_FROM_FILE)
        self.choice.activated.connect(self._chosen)
        self.newer = Button("", self._reload, "quiet")
        self.compare = Button("Side by side", self._compare, drawing=ICONS / "compare.svg")
        self.compare.setCheckable(True)
        self.setLayout(row(self.newer, Label("Model", "muted"), self.choice, self.compare))

    def mirror(self) -> None:
        models, study = self._session.models, self._session.study
        offered: dict[Source, str] = {each["id"]: each["name"] for each in self._session.studies}
        offered |= {
            source: name for source, name in self._offered.items() if isinstance(source, Path)
        }
        if isinstance(models.source, Path):
            offered[models.source] = models.source.name
        if offered != self._offered:
            self._offered = offered
            self.choice.clear()
            self.choice.addItems([*offered.values(), _FROM_FILE])
        if not self.choice.view().isVisible():
            at = list(offered).index(models.source) if models.source in offered else -1
            self.choice.setCurrentIndex(at)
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

    def _chosen(self, index: int) -> None:
        source: Source | None = None
        if index < len(self._offered):
            source = list(self._offered)[index]
        elif name := QFileDialog.getOpenFileName(self, "Model", "", "Models (*.safetensors)")[0]:
            source = Path(name)
        if source:
            self._session.choose_model(source)
        self.mirror()

    def _reload(self) -> None:
        if source := self._session.models.source:
            self._session.choose_model(source)

    def _compare(self) -> None:
        self._session.models.compare(self.compare.isChecked())
