"""Originals that have been found and named, but not yet decoded."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from peerward_agent.imaging import limits
from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.disk import FileRef
from peerward_agent.imaging.matching.grouping import Files, folder_of, group
from peerward_agent.imaging.notes import Cause, Notes
from peerward_agent.imaging.tables.labels import Task
from peerward_agent.imaging.tables.rows import Row

Claim = tuple[Row, Files]
Named = tuple[str, Files]


class Gathered(NamedTuple):
    task: Task
    claims: list[Claim]
    in_words: bool


def named_from(root: Path) -> Callable[[str], str]:
    prefix = f"{root}{os.sep}"
    return lambda full: full.removeprefix(prefix).replace(os.sep, "/")


def sort_out(
    files: Sequence[FileRef], name: Callable[[str], str], reader: Reader, notes: Notes
) -> tuple[list[Named], int]:
    """The originals among these files, each with its name, and how many files were clutter."""
    grouped = group(reader.headers(files))
    in_folder = Counter(map(folder_of, files))

    def called(original: Files) -> str:
        """A series goes by its folder, unless it shares that with much else."""
        folder = folder_of(original[0])
        by_folder = len(original) > 1 and 2 * len(original) > in_folder[folder]
        return name(folder if by_folder else original[0].name)

    sliced = Counter(folder_of(file) for one in grouped.originals if len(one) > 1 for file in one)
    lost = Counter(folder_of(file) for file, _ in grouped.unreadable)
    for file, reason in grouped.unreadable:
        folder = folder_of(file)
        spared = lost[folder] <= limits.DAMAGED_SLICES * (lost[folder] + sliced[folder])
        notes.skip(name(file.name), Cause.DAMAGED_SLICE if spared else Cause.UNREADABLE, reason)
    for original, reason in grouped.passed_over:
        notes.skip(called(original), Cause.OTHER_SERIES, reason)
    return [(called(original), original) for original in grouped.originals], grouped.clutter
