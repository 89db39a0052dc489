"""A first look at a site's data, for a person who is matching its columns and labels."""

from collections import Counter
from pathlib import Path
from typing import Any

from peerward_agent.imaging.names import printable, word
from peerward_agent.imaging.notes import Notes
from peerward_agent.imaging.source import Findings
from peerward_agent.imaging.tables.labels import is_mark
from peerward_agent.imaging.tables.roles import SPLIT_WORDS, named_columns, roles_of
from peerward_agent.imaging.tables.rows import sheet_of
from peerward_agent.imaging.tables.sheet import TABLES, Sheet
from peerward_agent.jobs.ingest import ingest
from peerward_agent.jobs.window_requests import CheckData, ListColumns
from peerward_agent.progress import Progress
from peerward_protocol.errors import InputError

MOST_WORDS = 40


def check_data(job: CheckData, progress: Progress) -> Findings:
    return ingest(
        job.source, job.settings, job.cache, None, progress, workers=job.workers, sheet=job.sheet
    )


def list_columns(job: ListColumns, progress: Progress) -> dict[str, Any]:
    """The header, the column of each role, and the commonest words for labels with their counts.

    A `problem` is one that naming the right columns solves.
    """
    path, header, roles, problem = job.source.path, list[str](), dict[str, int](), None
    words = dict[str, int | None]()
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        words = dict.fromkeys(_class_folders(path))
    elif path.suffix.lower() in TABLES:
        sheet = sheet_of(job.source, job.settings.classes if job.settings else (), Notes())
        header = sheet.header
        try:
            roles = roles_of(sheet, *named_columns(job.source, None))
        except InputError as error:
            problem = str(error)
        words = _label_words(sheet, roles)
    return {
        "header": [name for name in header if name],
        "roles": {role: header[at] for role, at in roles.items()},
        "words": [[printable(name), count] for name, count in list(words.items())[:MOST_WORDS]],
        "more_words": max(0, len(words) - MOST_WORDS),
        "problem": problem,
    }


def _label_words(sheet: Sheet, roles: dict[str, int]) -> dict[str, int | None]:
    """The words in the column of labels, or else the headings of the columns of marks."""
    if "label" in roles:
        parts = (part.strip() for cell in sheet.column(roles["label"]) for part in cell.split("|"))
        return dict(Counter(filter(None, parts)).most_common())
    return {
        name: None
        for at, name in enumerate(sheet.header)
        if name and at not in roles.values()
        if (cells := set(sheet.column(at)) - {""}) and all(map(is_mark, cells))
    }


def _class_folders(path: Path) -> list[str]:
    def inside(folder: Path) -> list[Path]:
        return [sub for sub in folder.iterdir() if sub.is_dir() and sub.name[0] != "."]

    folders = (inside(sub) if word(sub.name) in SPLIT_WORDS else [sub] for sub in inside(path))
    return sorted({folder.name for found in folders for folder in found})
