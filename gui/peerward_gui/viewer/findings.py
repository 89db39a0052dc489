"""What one model says of the case on screen, and which model that is."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame

from peerward_agent.jobs.view_requests import LoadedModel
from peerward_gui.theme.tokens import MEDIUM, SMALL, TIGHT
from peerward_gui.viewer import wording
from peerward_gui.viewer.bars import ClassBar, ColourScale
from peerward_gui.viewer.models import Slot
from peerward_gui.viewer.scene import Display
from peerward_gui.viewer.session import Opinion, Session
from peerward_gui.widgets.layout import add, column, empty, panel, row, rule, scrolling
from peerward_gui.widgets.notices import Banner, Busy
from peerward_gui.widgets.text import Elided, Label, Pill

_NO_MODEL = "Choose a model above to see its probabilities, and where it found its evidence."


class Findings(QFrame):
    def __init__(self, session: Session, display: Display) -> None:
        super().__init__()
        self.setProperty("role", "card")
        self._session, self._display = session, display
        self._model: LoadedModel | None = None
        self.title, self.origin = Elided(role="heading"), Label(role="caption", wrap=True)
        self.truth, self.calibration = Label(role="strong", wrap=True), Label("", "caption", True)
        self.evidence, self._scale = Label(role="caption", wrap=True), ColourScale()
        self.surprise = Label(wrap=True)
        self.busy, self.warning, self.trouble = Busy(), Banner(), Banner()
        self._raw = Pill("Not recalibrated", "warning")
        self._raw.hide()
        self.bars: list[ClassBar] = []
        self._bars = column(gap=0)
        ends = row(Label("Less", "caption"), (self._scale, 1), Label("More", "caption"))
        self._legend = panel(ends)
        notes = self.surprise, rule(), self.evidence, self._legend, self.calibration
        self._notes = panel(column(*notes))
        heading = column(row((self.title, 1), self._raw), self.origin, gap=TIGHT // 2)
        parts = heading, self.busy, self.warning, self.trouble, self.truth, self._bars, self._notes
        area = scrolling(column(*parts, None, gap=SMALL, margin=MEDIUM))
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setLayout(column(area, margin=1))

    def mirror(self, slot: Slot, opinion: Opinion | None, title: str) -> None:
        model, reading = slot.model, self._session.reading
        if model is not self._model:
            self._lay_out(model)
        self.title.setText(title)
        self.origin.setText(wording.origin(model) if model else "" if slot.task else _NO_MODEL)
        self.origin.setVisible(bool(self.origin.text()))
        self.busy.mirror(slot.step)
        own_trouble = "" if slot is self._session.models.main else slot.trouble
        self.trouble.say(opinion.trouble if opinion else own_trouble, "warning")
        verdict = opinion and opinion.verdict
        self.warning.say(wording.UNLIKE if verdict and verdict.unlike_training else "", "warning")
        truth = reading.entry.input.truth if reading else ""
        self.truth.setText(f"Labelled here as {truth}")
        self.truth.setVisible(bool(truth))
        self._notes.setVisible(bool(opinion))
        if opinion:
            self._mirror_opinion(opinion)

    def _mirror_opinion(self, opinion: Opinion) -> None:
        model, verdict, label = opinion.model, opinion.verdict, opinion.label
        for at, bar in enumerate(self.bars):
            probability = verdict.probabilities[at] if verdict else None
            bar.mirror(probability, bool(verdict and verdict.calls[at]), at == label)
        self.surprise.setText(wording.surprise(model, verdict))
        self.surprise.setVisible(bool(self.surprise.text()))
        words = wording.evidence(opinion.model, label, opinion.method)
        if opinion.layers is None:
            words = "" if opinion.trouble else "Working out the map…"
        elif not any(layer.heat.any() for layer in opinion.layers.values()):
            words = f"{words} No part of the image speaks for it."
        self.evidence.setText(words)
        self.evidence.setVisible(bool(words))
        self._legend.setVisible(not opinion.trouble)
        self._scale.colours = model.palettes[self._display.colours]
        self._scale.update()

    def _lay_out(self, model: LoadedModel | None) -> None:
        self._model = model
        empty(self._bars)
        self.bars = [ClassBar(name) for name in (model.classes if model else ())]
        add(self._bars, *self.bars)
        for label, bar in enumerate(self.bars):
            bar.pressed.connect(partial(self._session.explain, label))
        self.calibration.setText(model.calibration if model else "")
        self._raw.setVisible(bool(model and not model.recalibrated))
