"""The controls above the image: what a drag does, the window, and how the map is drawn."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import get_args

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QCheckBox, QComboBox, QSlider, QWidget

from peerward_agent.jobs.view_requests import Window
from peerward_agent.learning.maps.colours import COLOUR_MAPS
from peerward_gui.theme.tokens import SMALL, TIGHT
from peerward_gui.viewer.dialogs import show_controls
from peerward_gui.viewer.scene import Display, Tool
from peerward_gui.viewer.session import Session
from peerward_gui.viewer.viewport import presets
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.layout import panel, row
from peerward_gui.widgets.text import Label

ICONS = Path(__file__).with_name("icons")
_TOOLS: dict[Tool, str] = {"window": "Window and level (W)", "pan": "Pan (P)", "zoom": "Zoom (Z)"}


def _button(drawing: str, tip: str, clicked: Callable[[], object], checkable: bool) -> Button:
    button = Button("", clicked, "quiet", ICONS / f"{drawing}.svg")
    button.setToolTip(tip)
    button.setAccessibleName(tip)
    button.setCheckable(checkable)
    return button


class Toolbar(QWidget):
    changed = Signal()

    def __init__(self, session: Session, display: Display) -> None:
        super().__init__()
        self._session, self._display = session, display
        self._presets: dict[str, Window] = {}
        self.tools = {
            tool: _button(tool, _TOOLS[tool], partial(self._take, tool), True)
            for tool in get_args(Tool)
        }
        self.invert = _button("invert", "Invert (I)", self._invert, True)
        self.reset = _button("reset", "Reset the window and the zoom (R)", self._reset, False)
        self.annotations = _button("annotations", "Annotations (A)", self._read, True)
        self.controls = _button("keys", "Mouse and keys (?)", lambda: show_controls(self), False)
        self.preset, self.colours = QComboBox(), QComboBox()
        self.preset.setPlaceholderText("Own window")
        self.preset.setAccessibleName("Window preset")
        self.preset.setMinimumContentsLength(10)
        self.preset.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.preset.view().setMinimumWidth(170)
        self.preset.activated.connect(self.use_preset)
        self.map, self.opacity = QCheckBox("Map"), QSlider(Qt.Orientation.Horizontal)
        self.map.setToolTip("Show the attention map (M)")
        self.opacity.setRange(0, 100)
        self.opacity.setFixedWidth(96)
        self.opacity.setAccessibleName("The map's opacity")
        self.opacity.setToolTip("The map's opacity")
        self._percent = Label(role="caption")
        self._percent.setFixedWidth(34)
        self.colours.setAccessibleName("Colour map")
        self.colours.addItems([name.capitalize() for name in COLOUR_MAPS])
        self.map.setChecked(display.map_shown)
        self.annotations.setChecked(display.annotations)
        self.opacity.setValue(round(100 * display.opacity))
        self.colours.setCurrentIndex(display.colours)
        for signal in self.map.toggled, self.opacity.valueChanged, self.colours.currentIndexChanged:
            signal.connect(self._read)
        self._for_map = panel(row(self.map, self.opacity, self._percent, self.colours))
        tools = row(*self.tools.values(), gap=TIGHT // 2)
        switches = row(self.invert, self.reset, self.annotations, self.controls, gap=TIGHT // 2)
        self.setLayout(row(tools, self.preset, switches, None, self._for_map, gap=SMALL))

    def mirror(self) -> None:
        picture, viewport = self._session.picture, self._session.viewport
        if picture and picture.series and picture.plane:
            offered = presets(picture.plane, picture.series.is_ct)
            if list(offered) != list(self._presets):
                self.preset.clear()
                self.preset.addItems(list(offered))
            self._presets, windows = offered, list(offered.values())
            if offered.get(self.preset.currentText()) != viewport.window:
                at = windows.index(viewport.window) if viewport.window in windows else -1
                self.preset.setCurrentIndex(at)
        for tool, button in self.tools.items():
            button.setChecked(tool == self._display.tool)
        self.invert.setChecked(viewport.inverted)
        self._percent.setText(f"{self._display.opacity:.0%}")
        self._for_map.setVisible(self._session.models.source is not None)

    def use_preset(self, index: int) -> None:
        if index < len(self._presets) and self._session.viewport.window:
            self._session.viewport.window = list(self._presets.values())[index]
            self.preset.setCurrentIndex(index)
            self.changed.emit()

    def _take(self, tool: Tool) -> None:
        self._display.tool = tool
        self.changed.emit()

    def _invert(self) -> None:
        self._session.viewport.inverted = self.invert.isChecked()
        self.changed.emit()

    def _reset(self) -> None:
        if self._session.picture and self._session.picture.plane:
            self._session.viewport.reset(self._session.picture.plane)
            self.changed.emit()

    def _read(self) -> None:
        display = self._display
        display.map_shown, display.annotations = self.map.isChecked(), self.annotations.isChecked()
        display.opacity, display.colours = self.opacity.value() / 100, self.colours.currentIndex()
        self.changed.emit()
