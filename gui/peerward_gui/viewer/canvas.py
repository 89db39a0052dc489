"""The image, and the mouse and arrow keys on it."""

from dataclasses import replace

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QWheelEvent
from PySide6.QtWidgets import QWidget

from peerward_gui.theme.current import theme
from peerward_gui.theme.tokens import DARK, MEDIUM
from peerward_gui.viewer import wording
from peerward_gui.viewer.painting import paint_corners, paint_picture
from peerward_gui.viewer.scene import Display, Scene, Tool, scene_of
from peerward_gui.viewer.session import Opinion, Session
from peerward_gui.viewer.viewport import Point, Size

ZOOM_STEP = 1.25
_NOTCH, _RAIL, _KEY_PIXELS = 120, 18, 20
_KEYBOARD_FOCUS = Qt.WidgetAttribute.WA_KeyboardFocusChange
_Keys, _Buttons = Qt.KeyboardModifier, Qt.MouseButton
_ARROWS: dict[int, tuple[int, int]] = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}


class Canvas(QWidget):
    viewport_changed = Signal()
    case_stepped = Signal(int)

    def __init__(self, session: Session, display: Display) -> None:
        super().__init__()
        self._session, self._display = session, display
        self.opinion: Opinion | None = None
        self._pointer: QPointF | None = None
        self._mirrored: object = None
        self._pressed_at, self._wheel = QPointF(), 0
        self.setAccessibleName("Image")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setMouseTracking(True)
        self.setMinimumSize(180, 180)

    @property
    def scene(self) -> Scene | None:
        return scene_of(self._session, self.opinion, self._display)

    def mirror(self, opinion: Opinion | None) -> None:
        """Scores arrive several times a second, and painting would take a core from them."""
        self.opinion, session = opinion, self._session
        picture = session.picture
        state = (
            picture and (picture.visit, picture.slice, picture.plane, picture.fault),
            opinion and (opinion.model, opinion.label, list(opinion.layers or ())),
            *(session.reading, replace(session.viewport), replace(self._display)),
        )
        if state != self._mirrored:
            self._mirrored = state
            self.update()

    def magnify(self, factor: float, about: QPointF | None = None) -> None:
        if scene := self.scene:
            at = QRectF(self.rect()).center() if about is None else about
            self._session.viewport.magnify(factor, (at.x(), at.y()), self._view, scene.size)
            self.viewport_changed.emit()

    def paintEvent(self, event: QPaintEvent) -> None:
        picture, scene = self._session.picture, self.scene
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme().colours.film))
            inside = QRectF(self.rect()).adjusted(MEDIUM, MEDIUM - 2, -MEDIUM, 2 - MEDIUM)
            if scene:
                paint_picture(painter, scene, self._view, self.devicePixelRatioF())
                if self._display.annotations:
                    self._annotate(painter, scene, inside.adjusted(0, 0, -8 * self._sliced, 0))
            elif picture:
                words = f"This cannot be shown. {wording.sentence(picture.fault)}"
                painter.setPen(QColor(DARK.muted))
                flags = Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap
                painter.drawText(inside, flags, words if picture.fault else "Reading…")
            if self._sliced:
                self._paint_rail(painter)
            if self.hasFocus() and self.window().testAttribute(_KEYBOARD_FOCUS):
                painter.setPen(QPen(QColor(theme().colours.accent), 2))
                painter.drawRect(self.rect().adjusted(1, 1, -1, -1))

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._pressed_at = self._pointer = event.position()
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        at, buttons, keys = event.position(), event.buttons(), event.modifiers()
        moved, self._pointer = at - (at if self._pointer is None else self._pointer), at
        by = moved.x(), moved.y()
        if buttons & _Buttons.LeftButton and self._on_rail(self._pressed_at):
            rail = self._rail()
            self._session.scroll_to(round((at.y() - rail.top()) / rail.height() * self._last))
        elif buttons & _Buttons.MiddleButton or (buttons and keys & _Keys.ShiftModifier):
            self._use("pan", by)
        elif buttons & _Buttons.RightButton or (buttons and keys & _Keys.ControlModifier):
            self._use("zoom", by)
        elif buttons:
            self._use(self._display.tool, by)
        self.update()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._session.viewport.fit()
        self.viewport_changed.emit()

    def leaveEvent(self, event: QEvent) -> None:
        self._pointer = None
        self.update()

    def wheelEvent(self, event: QWheelEvent) -> None:
        turned = event.angleDelta().y()
        if not self._sliced or event.modifiers() & _Keys.ControlModifier:
            self.magnify(ZOOM_STEP ** (turned / _NOTCH), event.position())
            return
        self._wheel += turned  # a touchpad sends parts of a notch
        notches = int(self._wheel / _NOTCH)
        self._wheel -= notches * _NOTCH
        self._scroll(-notches)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        x, y = _ARROWS.get(event.key(), (0, 0))
        if event.key() in (Qt.Key.Key_Home, Qt.Key.Key_End):
            self._session.scroll_to(0 if event.key() == Qt.Key.Key_Home else self._last)
        elif not (x or y):
            super().keyPressEvent(event)
        elif event.modifiers() & _Keys.ShiftModifier:
            self._use("pan", (x * _KEY_PIXELS, y * _KEY_PIXELS))
        elif event.modifiers() & _Keys.ControlModifier:
            self._use("window", (x * _KEY_PIXELS, y * _KEY_PIXELS))
        elif y and self._sliced:
            self._scroll(y)
        else:
            self.case_stepped.emit(x + y)

    @property
    def _view(self) -> Size:
        return self.width(), self.height()

    @property
    def _last(self) -> int:
        picture = self._session.picture
        return picture.series.slices - 1 if picture and picture.series else 0

    @property
    def _sliced(self) -> bool:
        return self._last > 0

    def _scroll(self, by: int) -> None:
        if by and self._session.picture:
            self._session.scroll_to(self._session.picture.slice + by)

    def _use(self, tool: Tool, by: Point) -> None:
        if not (scene := self.scene) or by == (0, 0):
            return
        if tool == "zoom":
            self.magnify(ZOOM_STEP ** (-by[1] / 40), self._pressed_at)
        elif tool == "pan":
            self._session.viewport.pan(by, self._view, scene.size)
        else:
            self._session.viewport.drag_window(by, scene.plane)
        self.viewport_changed.emit()

    def _annotate(self, painter: QPainter, scene: Scene, area: QRectF) -> None:
        corners, box = scene.corners(identifying=True), scene.viewport.box(self._view, scene.size)
        if reading := self._session.reading:  # sorting may have moved its row out of sight
            corners[0].append(reading.entry.input.name[-40:])
        corners[2].insert(0, f"Zoom {box.width * self.devicePixelRatioF() / scene.size[0]:.0%}")
        if (at := self._pointer) is not None:
            shares = (at.x() - box.left) / box.width, (at.y() - box.top) / box.height
            corners[2].insert(0, scene.value_at(*shares))
        rows, columns = scene.plane.codes[0].shape
        corners[3].append(f"{columns} \N{MULTIPLICATION SIGN} {rows}")
        font = painter.font()
        font.setPixelSize(12)
        painter.setFont(font)
        paint_corners(painter, corners, area)

    def _rail(self) -> QRectF:
        return QRectF(self.width() - _RAIL / 2 - 1, MEDIUM, 2, self.height() - 2 * MEDIUM)

    def _on_rail(self, at: QPointF) -> bool:
        return self._sliced and at.x() >= self.width() - _RAIL

    def _paint_rail(self, painter: QPainter) -> None:
        """The slice on screen, and a mark at each that has a map."""
        assert self._session.picture
        rail, mapped = self._rail(), (self.opinion and self.opinion.layers) or {}
        painter.fillRect(rail, QColor(DARK.outline))
        marks = [(self._session.picture.slice, DARK.accent, 6, 16)]
        for index, colour, width, height in marks + [(i, DARK.warning, 10, 3) for i in mapped]:
            mark = QRectF(0, 0, width, height)
            mark.moveCenter(
                QPointF(rail.center().x(), rail.y() + rail.height() * index / self._last)
            )
            painter.fillRect(mark, QColor(colour))
