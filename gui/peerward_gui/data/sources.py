"""The kinds of place that data comes from. To add one, write a form and list it in `KINDS`."""

from typing import Any, ClassVar

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from peerward_agent.imaging.tables.sheet import TABLES
from peerward_gui.link import SiteLink
from peerward_gui.theme.tokens import MEDIUM
from peerward_gui.widgets.fields import PathField, field
from peerward_gui.widgets.layout import column

Source = dict[str, Any]
"""A `DataSource`, as JSON."""


class SourceForm(QWidget):
    """Asks where the data is. Its columns and labels are matched apart from that."""

    title: ClassVar[str]
    changed = Signal()

    def __init__(self, link: SiteLink) -> None:
        super().__init__()

    def place(self) -> Source | None:
        """None while something is missing."""
        raise NotImplementedError

    def take(self, source: Source) -> bool:
        """Show the source if it is of this kind, and else show nothing."""
        raise NotImplementedError


class TableForm(SourceForm):
    title = "A table of labels, and a folder of images"

    def __init__(self, link: SiteLink) -> None:
        super().__init__(link)
        kinds = f"Tables ({' '.join(f'*{ending}' for ending in TABLES)})"
        self.table = PathField("Table of labels", "file", kinds, "Excel or CSV")
        self.images = PathField("Folder of images", "folder", blank="Beside the table")
        fields = field("Table of labels", self.table), field("Folder of images", self.images)
        self.setLayout(column(*fields, gap=MEDIUM))
        self.table.changed.connect(self.changed)
        self.images.changed.connect(self.changed)

    def place(self) -> Source | None:
        return {"path": self.table.path, "images": self.images.path} if self.table.path else None

    def take(self, source: Source) -> bool:
        fits = source.get("path", "").lower().endswith(TABLES)
        self.table.put(source["path"] if fits else None)
        self.images.put(source.get("images") if fits else None)
        return bool(fits)


class FoldersForm(SourceForm):
    title = "A folder with one sub-folder a class"

    def __init__(self, link: SiteLink) -> None:
        super().__init__(link)
        self.folder = PathField("Folder of classes", "folder")
        self.setLayout(column(field("Folder of classes", self.folder)))
        self.folder.changed.connect(self.changed)

    def place(self) -> Source | None:
        return {"path": self.folder.path} if self.folder.path else None

    def take(self, source: Source) -> bool:
        fits = "path" in source and not source["path"].lower().endswith(TABLES)
        self.folder.put(source["path"] if fits else None)
        return fits


KINDS: list[type[SourceForm]] = [TableForm, FoldersForm]
"""Where several can show a source, the last one does."""
