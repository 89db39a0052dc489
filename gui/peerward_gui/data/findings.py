"""What a check of the data found, and its contact sheet."""

from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from peerward_gui.cells import Cell, Column
from peerward_gui.remedies import for_the_window
from peerward_gui.theme.tokens import LARGE, MEDIUM, Tone
from peerward_gui.widgets.figures import Figure, points
from peerward_gui.widgets.layout import Card, add, column, empty, row
from peerward_gui.widgets.table import Table
from peerward_gui.widgets.text import Label

_TONES: dict[str, Tone] = {"errors": "danger", "warnings": "warning"}


class ContactSheet(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._image = self._fitted = QImage()
        self.setAccessibleName("Contact sheet")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    def take(self, image: QImage) -> None:
        self._image, self._fitted = image, QImage()
        self.updateGeometry()
        self.update()

    def hasHeightForWidth(self) -> bool:
        return True

    def heightForWidth(self, width: int) -> int:
        return width * self._image.height() // max(1, self._image.width())

    def paintEvent(self, event: QPaintEvent) -> None:
        """The painter's own scaling would make the captions unreadable."""
        width, ratio = round(self.width() * self.devicePixelRatioF()), self.devicePixelRatioF()
        if self._fitted.width() != width and not self._image.isNull():
            self._fitted = self._image.scaledToWidth(
                width, Qt.TransformationMode.SmoothTransformation
            )
            self._fitted.setDevicePixelRatio(ratio)
        with QPainter(self) as painter:
            painter.drawImage(0, 0, self._fitted)


class FindingsView(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.images, self._patients, self._left_out = map(
            Figure, ("Images", "Patients", "Left out")
        )
        self.notes = column()
        self.classes = Table("Classes", [Column("Class"), Column("Images")], whole=True)
        self.skipped = Table("Left out", [Column("Image"), Column("Why")], most_rows=8)
        self._skipped, self.sheet = Card("Left out", self.skipped), ContactSheet()
        seen = "A sample of each class, exactly as the model will see it. Do they look right?"
        self._sheet = Card("Contact sheet", Label(seen, "caption", wrap=True), self.sheet)
        figures = row((self.images, 1), (self._patients, 1), (self._left_out, 1), gap=LARGE)
        found = Card("Findings", self.notes, self.classes)
        self.setLayout(column(figures, found, self._skipped, self._sheet, gap=LARGE))
        self.notes.setSpacing(MEDIUM)

    def mirror(self, found: dict[str, Any], sheet: QImage) -> None:
        splits, skipped = found["splits"], found["skipped"]
        self.images.say(f"{found['images']:,}", f"{splits.get('train', 0):,} to train on")
        self._patients.say(f"{found['patients']:,}", f"{found['train_patients']:,} to train on")
        self._left_out.say(f"{len(skipped):,}", ", ".join(found["excluded"]) or "Every row is used")
        empty(self.notes)
        for kind, tone in _TONES.items():
            if found[kind]:
                add(self.notes, points(map(for_the_window, found[kind]), tone, tone))
        if not (found["errors"] or found["warnings"]):
            add(self.notes, points(["The check found nothing wrong."], "good", "good"))
        most = max([1, *found["classes"].values()])
        self.classes.fill(
            {n: [Cell(n), Cell(f"{c:,}", bar=c / most)] for n, c in found["classes"].items()}
        )
        self.skipped.fill(found["skipped_rows"])
        self._skipped.setVisible(bool(skipped))
        self._sheet.setVisible(found["images"] > 0)
        self.sheet.take(sheet)


def ready_to_show(found: dict[str, Any]) -> tuple[dict[str, Any], QImage]:
    """The part that takes long for a large check, for a thread."""
    reasons = {reason: for_the_window(reason) for reason in {s["reason"] for s in found["skipped"]}}
    rows = {
        str(at): [Cell(skipped["image"]), Cell(reasons[skipped["reason"]], muted=True)]
        for at, skipped in enumerate(found["skipped"])
    }
    return found | {"skipped_rows": rows}, QImage(found["contact_sheet"])
