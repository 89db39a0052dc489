"""The Viewer screen."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QByteArray, QCoreApplication, QSettings, Qt, QTimer
from PySide6.QtGui import QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QMenu, QSplitter, QStackedLayout, QWidget

from peerward_agent.learning.maps.colours import COLOUR_MAPS
from peerward_gui.background import in_background
from peerward_gui.theme.tokens import LARGE, MEDIUM, PAGE, SMALL
from peerward_gui.viewer import wording
from peerward_gui.viewer.dialogs import show_skipped
from peerward_gui.viewer.model_picker import ModelPicker
from peerward_gui.viewer.models import Source
from peerward_gui.viewer.png import save_png
from peerward_gui.viewer.scene import Display, Scene
from peerward_gui.viewer.session import Session, Study
from peerward_gui.viewer.stage import Stage
from peerward_gui.viewer.worklist_panel import WorklistPanel
from peerward_gui.widgets.buttons import Button, Picture
from peerward_gui.widgets.dialogs import choose_files, choose_path
from peerward_gui.widgets.layout import Card, column, row
from peerward_gui.widgets.notices import Banner, Busy, EmptyState
from peerward_gui.widgets.text import Elided, Label

_INVITATION = (
    "Drop images here",
    "DICOM files, images, a folder or a table. They are read on this computer, and go nowhere.",
)


class ViewerPage(QWidget):
    def __init__(self, home: Path) -> None:
        super().__init__()
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._mirror)
        self.session = Session(home, partial(in_background, self), self._soon.start)
        self.display, self._seen, self._saving_trouble = _remembered_display(), False, ""
        self.picker, self.worklist = ModelPicker(self.session), WorklistPanel(self.session)
        self.stage = Stage(self.session, self.display)
        self.stage.case_stepped.connect(self.worklist.view.step)
        self._retry = Button("Try again", self.session.try_again)
        self.banner, self.busy, self.status = Banner(self._retry), Busy(), Elided(role="caption")
        self.open, self.save = Button("Open", drawing="folder"), Button("Save", drawing="save")
        self._why = Button("See why", lambda: show_skipped(self, self.session.worklist.skipped))
        self.empty = EmptyState(
            *("viewer", *_INVITATION),
            Button("Open files…", self._ask_for_files, "primary", "image"),
            Button("Open a folder…", self._ask_for_folder, drawing="folder"),
            self._why,
        )
        self._splitter, self._body = QSplitter(), QStackedLayout()
        self._lay_out()
        self._bind()
        self._mirror()

    def open_files(self, paths: list[Path]) -> None:
        self._saving_trouble = ""
        self.status.clear()
        self.session.open_files(paths)

    def open_search(self, worklist: Path, model: Source) -> None:
        if model != self.session.models.source:
            self.session.choose_model(model)
        self.open_files([worklist])

    def open_cases(self, study: str, case_ids: list[str], title: str) -> None:
        self.session.open_cases(study, case_ids, title)

    def set_studies(self, studies: Sequence[Study]) -> None:
        self.session.set_studies(studies)

    def shut_down(self) -> None:
        if self._seen:
            settings = QSettings()
            settings.setValue("viewer/splitter", self._splitter.saveState())
            settings.setValue("viewer/colours", COLOUR_MAPS[self.display.colours])
        self.session.close()

    def showEvent(self, event: QShowEvent) -> None:
        if not self._seen:
            self._seen = True
            self.session.warm_up()

    def _lay_out(self) -> None:
        self._splitter.addWidget(self.worklist)
        self._splitter.addWidget(self.stage)
        self._splitter.setChildrenCollapsible(False)
        self._splitter.setStretchFactor(1, 1)
        self._splitter.setSizes([260, 800])
        if isinstance(state := QSettings().value("viewer/splitter"), QByteArray):
            self._splitter.restoreState(state)
        self._splitter.setHandleWidth(MEDIUM)
        self._body.addWidget(Card("", self.empty))
        self._body.addWidget(self._splitter)
        head = row(Label("Viewer", "title"), None, self.picker, self.open, self.save)
        caution = Label(wording.CAUTION, "caption")
        self.status.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        foot = row(Picture("info", 14), caution, (self.status, 1), gap=SMALL)
        page = column(head, self.banner, self.busy, (self._body, 1), foot, gap=MEDIUM)
        page.setContentsMargins(PAGE, LARGE, PAGE, MEDIUM)
        self.setLayout(page)

    def _bind(self) -> None:
        opening, saving = QMenu(self), QMenu(self)
        opening.addAction("Images or a table…\tCtrl+O", self._ask_for_files)
        opening.addAction("A folder…", self._ask_for_folder)
        saving.addAction("As PNG…\tCtrl+S", partial(self._ask_where_to_save, False))
        saving.addAction("As PNG, with the patient's name…", partial(self._ask_where_to_save, True))
        self.open.setMenu(opening)
        self.save.setMenu(saving)
        keys = self.stage.keys() | {
            "Ctrl+O": self._ask_for_files,
            "Ctrl+S": partial(self._ask_where_to_save, False),
            "C": self.picker.compare.click,
            "PgUp": partial(self.worklist.view.step, -1),
            "PgDown": partial(self.worklist.view.step, 1),
        }
        for key, act in keys.items():
            QShortcut(QKeySequence(key), self).activated.connect(act)
        if app := QCoreApplication.instance():
            app.aboutToQuit.connect(self.shut_down)

    def _mirror(self) -> None:
        session, worklist = self.session, self.session.worklist
        showing, main = bool(worklist.entries), session.models.main
        arrived = showing and self._body.currentIndex() == 0
        self._body.setCurrentIndex(int(showing))
        self.banner.say(session.listing_trouble or session.scoring_trouble or self._saving_trouble)
        self._retry.setVisible(bool(session.scoring_trouble and not session.listing_trouble))
        self.busy.mirror(session.listing or (None if showing else main.step))
        self._why.setVisible(len(worklist.skipped) > 1)
        if worklist.skipped:
            first = worklist.skipped[0]
            self.empty.say("Nothing there could be read", f"{first.image}: {first.reason}.")
        else:
            self.empty.say(*_INVITATION)
        for part in self.picker, self.worklist, self.stage:
            part.mirror()
        self.save.setEnabled(showing and self.stage.main.canvas.scene is not None)
        if arrived:
            self.stage.main.canvas.setFocus()

    def _ask_for_files(self) -> None:
        choose_files(self, "Open images or a table", self.open_files)

    def _ask_for_folder(self) -> None:
        choose_path(self, "Open a folder of images", "folder", lambda path: self.open_files([path]))

    def _ask_where_to_save(self, identifying: bool) -> None:
        """The suggested name is not the file's own, which is often the patient's."""
        if self.save.isEnabled():
            scenes = self.stage.scenes  # the case may change behind the dialog
            save = partial(self._save, scenes, identifying)
            choose_path(self, "Save as PNG", "new file", save, "PNG (*.png)", "view.png")

    def _save(self, scenes: list[Scene], identifying: bool, out: Path) -> None:
        def ended(trouble: str) -> None:
            self._saving_trouble = trouble
            self.status.setText("" if trouble else f"Saved {out}")
            self._mirror()

        work = partial(save_png, scenes, out, self.font(), identifying)
        in_background(self, lambda _: work(), lambda _: ended(""), ended)


def _remembered_display() -> Display:
    name = QSettings().value("viewer/colours")
    return Display(colours=COLOUR_MAPS.index(name) if name in COLOUR_MAPS else 0)
