"""The kinds of place that data comes from. To add one, write a form and list it in `KINDS`."""

from pathlib import Path
from typing import Any, ClassVar

from PySide6.QtCore import Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from peerward_agent.imaging.tables.sheet import TABLES
from peerward_gui.link import SiteLink
from peerward_gui.pacs.archives import Archives, known_archives, name_of
from peerward_gui.theme.tokens import MEDIUM, TIGHT
from peerward_gui.widgets.activity import Activity
from peerward_gui.widgets.buttons import Button
from peerward_gui.widgets.fields import Choices, PathField, field
from peerward_gui.widgets.layout import column, row

Source = dict[str, Any]
"""A `DataSource`, as JSON."""
_TABLES = f"Tables ({' '.join(f'*{ending}' for ending in TABLES)})"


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
        self.table = PathField("Table of labels", "file", _TABLES, "Excel or CSV")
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


class PacsForm(SourceForm):
    title = "A table of accession numbers or UIDs, and a PACS"

    def __init__(self, link: SiteLink) -> None:
        super().__init__(link)
        self._home = link.home
        self._names: dict[str, str] = {}
        self.table = PathField("Table of labels", "file", _TABLES, "Excel or CSV")
        self.pacs, self._listing = Choices(), Activity(link.home)
        more = row(Button("Add or test a PACS", lambda: link.go("pacs"), "link"), None)
        pacs = column(field("PACS", self.pacs), more, self._listing, gap=TIGHT)
        self.setLayout(column(field("Table of labels", self.table), pacs, gap=MEDIUM))
        self.table.changed.connect(self.changed)
        self.pacs.activated.connect(self.changed)

    def place(self) -> Source | None:
        path, pacs = self.table.path, self.pacs.value
        return {"path": path, "pacs": pacs} if path and pacs else None

    def take(self, source: Source) -> bool:
        pacs = source.get("pacs")
        self.table.put(source["path"] if pacs else None)
        self._offer(pacs)
        return bool(pacs)

    def showEvent(self, event: QShowEvent) -> None:
        self._listing.run("", lambda _: known_archives(self._home), self._listed)

    def _listed(self, archives: Archives) -> None:
        self._names = {file: name_of(file, archive) for file, archive in archives.items()}
        was = self.pacs.value
        self._offer(was)
        if self.pacs.value != was:
            self.changed.emit()

    def _offer(self, chosen: str | None) -> None:
        """One that was removed stays chosen: another may have the same numbers for other exams."""
        names = ({chosen: Path(chosen).stem} if chosen else {}) | self._names
        self.pacs.offer(dict(sorted(names.items())) or {None: "None yet"}, chosen)


KINDS: list[type[SourceForm]] = [TableForm, FoldersForm, PacsForm]
"""Where several can show a source, the last one does."""
