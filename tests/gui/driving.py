"""Works the window as a person would: by its widgets, and only those that can be seen and used."""

from contextlib import contextmanager

from PySide6.QtCore import QEvent, QEventLoop, QMimeData, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QDialog,
    QFileDialog,
    QLabel,
    QLineEdit,
    QPushButton,
)

from peerward_gui.keeper import Keeper
from peerward_gui.screens import SCREENS
from peerward_gui.widgets.table import Table
from peerward_gui.window import Window


@contextmanager
def opened(home, may_start=True, outlive=False):
    """A window on the site. A daemon that it started is ended with it, unless it may `outlive`."""
    keeper = Keeper(home, ["--no-discovery", "--threads", "1"], may_start)
    window = Window(keeper)
    window.show()
    try:
        yield Person(window)
    finally:
        window.close()
        window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        if keeper.daemon and not outlive:
            keeper.daemon.process.terminate()
            keeper.daemon.process.wait(30)


def idle(milliseconds):
    """Unlike QTest.qWait, this lets Python's other threads run."""
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop, loop.quit)
    loop.exec()


class Person:
    def __init__(self, window, patience=120):
        self.window, self.patience = window, patience

    @property
    def front(self):
        dialogs = [d for d in self.window.findChildren(QDialog) if d.isVisible()]
        return dialogs[-1] if dialogs else self.window

    def reads(self):
        """All the text in view."""
        lines = [w.text() for w in self._visible(QLabel) + self._visible(QAbstractButton)]
        for table in self._visible(Table):
            lines += [" | ".join(cell.text for cell in row) for row in table.rows]
        return "\n".join(lines)

    def until(self, condition):
        for _ in range(self.patience * 20):
            if value := condition():
                return value
            idle(50)
        raise AssertionError(f"gave up waiting, with this in view:\n{self.reads()}")

    def sees(self, text):
        self.until(lambda: text in self.reads())

    def press(self, text):
        def found():
            buttons = self._visible(QAbstractButton)
            named = (b for b in buttons if text in (b.text().strip(), b.accessibleName()))
            return next((button for button in named if button.isEnabled()), None)

        button = self.until(found)
        at = button.rect().center()
        if not isinstance(button, QPushButton):
            at.setX(8)
        QTest.mouseClick(button, Qt.MouseButton.LeftButton, pos=at)

    def goes_to(self, key):
        self.press(SCREENS[key].title)
        return self.until(
            lambda: self.window.page is self.window.pages.get(key) and self.window.page
        )

    def types(self, editor, text):
        self.until(lambda: editor.isVisible() and editor.isEnabled())
        editor.selectAll()
        QTest.keyClick(editor, Qt.Key.Key_Delete)
        QTest.keyClicks(editor, str(text))

    def enters(self, editor, text):
        self.types(editor, text)
        QTest.keyClick(editor, Qt.Key.Key_Return)

    def chooses(self, choices, text):
        self.until(lambda: choices.isVisible() and choices.isEnabled())
        wanted = self.until(lambda: choices.findText(text) + 1) - 1
        choices.showPopup()
        choices.view().setCurrentIndex(choices.model().index(wanted, 0))
        QTest.keyClick(choices.view(), Qt.Key.Key_Return)
        assert choices.currentText() == text

    def clicks(self, table, row, column=0):
        self.until(lambda: table.isVisible() and table.model().rowCount() > row)
        at = table.visualRect(table.model().index(row, column)).center()
        QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=at)

    def picks_file(self, path):
        dialog = self.until(lambda: isinstance(self.front, QFileDialog) and self.front)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()

    def drops(self, paths):
        """On the window, from a file manager that would as soon move them."""
        dragged, actions = QMimeData(), Qt.DropAction.MoveAction | Qt.DropAction.CopyAction
        dragged.setUrls([QUrl.fromLocalFile(path) for path in paths])
        held = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.ShiftModifier
        for kind in QDragEnterEvent, QDropEvent:
            event = kind(QPointF(20, 400), actions, dragged, *held)
            QApplication.sendEvent(self.window, event)
            assert event.isAccepted()
            assert event.dropAction() == Qt.DropAction.CopyAction

    def sees_a_map(self):
        """The viewer's scene, if it has an attention map on it."""
        viewer = getattr(self.window.page, "viewer", None)
        scene = viewer and viewer.stage.main.canvas.scene
        return scene if scene and scene.layers else None

    def _visible(self, kind):
        return [widget for widget in self.front.findChildren(kind) if widget.isVisible()]
