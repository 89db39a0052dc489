"""This site's archives, and what is said of them."""

from pathlib import Path

from peerward_agent.imaging.notes import counted
from peerward_agent.imaging.pacs.archive import Archive, read_archive
from peerward_agent.places import pacs_folder
from peerward_gui.cells import Cell, Column, Rows
from peerward_protocol.errors import InputError

COLUMNS = Column("Name"), Column("Retrieves by", 120), Column("TLS", 70)

Archives = dict[str, Archive | None]
"""By the path of its file. One whose file is damaged is None, and can still be removed."""


def known_archives(home: Path) -> Archives:
    def read(file: Path) -> Archive | None:
        try:
            return read_archive(file)
        except InputError:
            return None

    return {str(file): read(file) for file in sorted(pacs_folder(home).absolute().glob("*.json"))}


def name_of(file: str, archive: Archive | None) -> str:
    return archive.name if archive else Path(file).stem


def archive_rows(archives: Archives) -> Rows:
    return {
        file: [
            Cell(name_of(file, one), strong=True),
            Cell(one.retrieval) if one else Cell("Damaged", "danger"),
            Cell(("Yes" if one.has_tls else "No") if one else "", muted=True),
        ]
        for file, one in archives.items()
    }


def facts(archive: Archive | None) -> str:
    if archive is None:
        return "Its file is damaged. Remove it, and add it again."
    load = [
        counted(archive.connections, "connection"),
        f"{archive.rate:g} requests a minute" if archive.rate else "",
        archive.hours or "at any hour",
        (f"as {archive.user}" if archive.user else "with a token") if archive.secret else "",
    ]
    return f"{archive.url}\n{', '.join(filter(None, load))}"
