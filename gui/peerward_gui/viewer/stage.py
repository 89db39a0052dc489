"""The image with a model's findings beside it, or two of those with the findings beneath."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QBoxLayout, QWidget

from peerward_gui.theme.tokens import MEDIUM, SMALL
from peerward_gui.viewer import wording
from peerward_gui.viewer.canvas import ZOOM_STEP, Canvas
from peerward_gui.viewer.findings import Findings
from peerward_gui.viewer.models import Slot
from peerward_gui.viewer.scene import Display, Scene
from peerward_gui.viewer.session import Session
from peerward_gui.viewer.toolbar import Toolbar
from peerward_gui.viewer.viewport import CT_PRESETS
from peerward_gui.widgets.layout import column, row

_UNBOUNDED = 16_777_215


class Pane(QWidget):
    def __init__(self, session: Session, display: Display) -> None:
        super().__init__()
        self._session = session
        self.canvas, self.findings = Canvas(session, display), Findings(session, display)
        self._box = row((self.canvas, 5), (self.findings, 3), gap=MEDIUM)
        self.setLayout(self._box)

    def mirror(self, slot: Slot) -> None:
        models, opinion = self._session.models, self._session.opinion(slot)
        title = wording.TITLES[slot.model.variant] if slot.model else "Model"
        self.findings.mirror(slot, opinion, "This site alone" if slot is models.alone else title)
        self.canvas.mirror(opinion)
        directions = QBoxLayout.Direction
        self._box.setDirection(
            directions.TopToBottom if models.comparing else directions.LeftToRight
        )
        self.findings.setMinimumWidth(220)
        self.findings.setMaximumSize(
            *((_UNBOUNDED, 300) if models.comparing else (290, _UNBOUNDED))
        )


class Stage(QWidget):
    case_stepped = Signal(int)

    def __init__(self, session: Session, display: Display) -> None:
        super().__init__()
        self._session, self.toolbar = session, Toolbar(session, display)
        self.main, self.alone = Pane(session, display), Pane(session, display)
        for pane in self.main, self.alone:
            pane.canvas.viewport_changed.connect(self._repaint)
            pane.canvas.case_stepped.connect(self.case_stepped)
        self.toolbar.changed.connect(self.mirror)
        panes = row((self.main, 1), (self.alone, 1), gap=MEDIUM)
        self.setLayout(column(self.toolbar, (panes, 1), gap=SMALL))

    @property
    def panes(self) -> list[Pane]:
        return [self.main, self.alone][: len(self._session.models.shown)]

    @property
    def scenes(self) -> list[Scene]:
        return [scene for pane in self.panes if (scene := pane.canvas.scene)]

    def keys(self) -> dict[str, Callable[[], object]]:
        bar, magnify = self.toolbar, self.main.canvas.magnify
        return {
            **{tool[0]: button.click for tool, button in bar.tools.items()},
            **{str(n + 1): partial(bar.use_preset, n) for n in range(len(CT_PRESETS) + 2)},
            **dict.fromkeys("+=", partial(magnify, ZOOM_STEP)),
            "-": partial(magnify, 1 / ZOOM_STEP),
            "I": bar.invert.click,
            "R": bar.reset.click,
            "A": bar.annotations.click,
            "M": bar.map.click,
            "?": bar.controls.click,
            "F": self._fit,
            "N": self._next_map,
        }

    def mirror(self) -> None:
        self.toolbar.mirror()
        self.alone.setVisible(self._session.models.comparing)
        for pane, slot in zip(self.panes, self._session.models.shown, strict=True):
            pane.mirror(slot)

    def _repaint(self) -> None:
        self.toolbar.mirror()
        for pane in self.panes:
            pane.canvas.update()

    def _fit(self) -> None:
        self._session.viewport.fit()
        self._repaint()

    def _next_map(self) -> None:
        opinions, picture = [pane.canvas.opinion for pane in self.panes], self._session.picture
        mapped = sorted({index for each in opinions if each for index in each.layers or ()})
        if picture and mapped:
            self._session.scroll_to(next((i for i in mapped if i > picture.slice), mapped[0]))
