"""From a table, class folders or loose inputs to originals, each with what is said of it."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from peerward_agent.imaging.disk import FileRef, Unreadable, is_archive, members
from peerward_agent.imaging.finder import Finder
from peerward_agent.imaging.grouping import Files, folder_of, group
from peerward_agent.imaging.header import Header
from peerward_agent.imaging.names import word
from peerward_agent.imaging.notes import Cause, Notes, counted, some
from peerward_agent.imaging.original import IMAGE_ENDINGS
from peerward_agent.imaging.reader import Reader
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.tables.labels import Labeller, Task, task_of_words
from peerward_agent.imaging.tables.rows import SPLIT_WORDS, Row, read_table
from peerward_agent.imaging.tables.sheet import TABLES
from peerward_protocol.data_settings import DataSettings
from peerward_protocol.errors import InputError

Claim = tuple[Row, Files]


class Gathered(NamedTuple):
    task: Task
    claims: list[Claim]
    in_words: bool


def from_source(
    source: DataSource, task: Task | None, data: DataSettings, reader: Reader, notes: Notes
) -> Gathered:
    for path in filter(None, (source.path, source.images)):
        if not reader.disk.stamp(str(path)):
            raise InputError(f"{path} does not exist.")
        if is_archive(FileRef(str(path))):
            try:
                members(str(path))
            except Unreadable as error:
                raise InputError(f"{path}: {error}.") from None
    if reader.disk.is_folder(str(source.path)) or is_archive(FileRef(str(source.path))):
        return _from_class_folders(source, task, data, reader, notes)
    if source.path.name.lower().endswith((*IMAGE_ENDINGS, "dicomdir")):
        raise InputError(
            f"{source.path} holds no labels. Give a label table, or a folder with one sub-folder "
            "a class. To look at one image, use `peerward data preview`."
        )
    return _from_table(source, task, data, reader, notes)


def from_path(path: Path, reader: Reader, notes: Notes) -> list[Claim]:
    """Every image at or below `path`, named by the way there from `path` as it was typed."""
    root = os.path.abspath(path)  # noqa: PTH100
    if not reader.disk.stamp(root):
        notes.skip(str(path), Cause.NOT_FOUND, "file not found")
        return []
    files = list(reader.disk.files(root))
    if files == [FileRef(root)] and not is_archive(files[0]):
        return [(Row(str(path), ()), (files[0],))]

    def name(full: str) -> str:
        return os.path.normpath(Path(path, os.path.relpath(full, root)))

    skipped = len(notes.skipped)
    originals, _ = _sort_out(files, name, reader, notes)
    if not originals and skipped == len(notes.skipped):
        notes.skip(str(path), Cause.NOT_FOUND, "there is no image in it")
    return [(Row(found, ()), original) for found, original in originals]


def _from_table(
    source: DataSource, task: Task | None, data: DataSettings, reader: Reader, notes: Notes
) -> Gathered:
    table = read_table(source, task, data, notes)
    finder = Finder(source.path, source.images, reader)
    found = finder.find(table.rows)
    several = [files for files in found if isinstance(files, list) and len(files) > 1]
    reader.headers([file for files in several for file in files])
    root = str(source.images or source.path.parent) + os.sep

    def name(full: str) -> str:
        return full.removeprefix(root).replace(os.sep, "/")

    if finder.unreadable:
        notes.warn(
            f"Could not read {counted(len(finder.unreadable), 'file')} to match with the table: "
            f"{some(map(name, finder.unreadable))}."
        )
    claims: list[Claim] = []
    sorted_out: dict[Files, list[tuple[str, Files]]] = {}
    for row, files in zip(table.rows, found, strict=True):
        if isinstance(files, str) or not files:
            notes.skip(row.name, Cause.NOT_FOUND, files or "the folder is empty")  # type: ignore[arg-type]
        elif len(files) == 1 and not is_archive(files[0]):
            claims.append((row, (files[0],)))
        else:
            if (key := tuple(files)) not in sorted_out:
                skipped = len(notes.skipped)
                originals, _ = _sort_out(files, name, reader, notes)
                sorted_out[key] = _one_cases(row, originals, reader)
                if not originals and skipped == len(notes.skipped):
                    notes.skip(row.name, Cause.NOT_FOUND, "there is no image among its files")
            if len(sorted_out[key]) == 1:
                claims.append((row, sorted_out[key][0][1]))
                continue
            for found_name, original in sorted_out[key]:
                exam = row.exam or ("" if row.key == "patient" else row.name)
                claims.append((replace(row, name=found_name, exam=exam), original))
    return Gathered(table.task, claims, table.in_words)


def _one_cases(
    row: Row, originals: list[tuple[str, Files]], reader: Reader
) -> list[tuple[str, Files]]:
    """Beside DICOM, pictures are thumbnails. Alone in a row's folder, they are slices."""
    headers = reader.headers([files[0] for _, files in originals])
    kinds = [h.kind if isinstance(h := headers[files[0]], Header) else "" for _, files in originals]
    if "dicom" in kinds:
        return [one for one, kind in zip(originals, kinds, strict=True) if kind != "picture"]
    pictures = tuple(files[0] for _, files in originals)
    if (
        row.key in ("image", "series_uid")
        and set(kinds) == {"picture"}
        and len(pictures) > 4
        and len(set(map(folder_of, pictures))) == 1
    ):
        return [(row.name, pictures)]
    return originals


def _from_class_folders(
    source: DataSource, task: Task | None, data: DataSettings, reader: Reader, notes: Notes
) -> Gathered:
    root = str(source.path) + os.sep
    if source.extra_columns:
        raise InputError(f'{source.path} is not a table, so has no "{source.extra_columns[0]}".')
    files = list(reader.disk.files(str(source.path)))
    reader.headers(files)

    def name(full: str) -> str:
        return full.removeprefix(root).replace(os.sep, "/")

    def top_folders(file: FileRef) -> list[str]:
        return name(file.name).split("/")[:-1]

    # Zipping a folder puts one more folder around the classes.
    tops = {folders[0] for file in files if (folders := top_folders(file))}
    wrapped = len(tops) == 1 and not reader.disk.is_folder(root[:-1])
    wrapped &= all(len(top_folders(file)) != 1 or not _is_image(file, reader) for file in files)
    by_folder: dict[tuple[str, ...], list[FileRef]] = {}
    for file in files:
        folders = top_folders(file)[wrapped:]
        has_split = len(folders) > 1 and word(folders[0]) in SPLIT_WORDS
        by_folder.setdefault(tuple(folders[: 1 + has_split]), []).append(file)

    named: list[tuple[tuple[str, ...], str, Files]] = []
    clutter = 0
    for folder, inside in by_folder.items():
        originals, ignored = _sort_out(inside, name, reader, notes)
        named += [(folder, *original) for original in originals]
        clutter += ignored
    if not any(folder for folder, _, _ in named) and not any("/" in s.image for s in notes.skipped):
        tables = [name(file.name) for file in files if file.name.lower().endswith(TABLES)]
        raise InputError(
            f"{source.path} has no sub-folders of images. Give a folder with one sub-folder a "
            f"class, or a label table{f' such as {some(tables, 1)}' if tables else ''}."
        )
    if clutter:
        notes.warn(f"Ignored {counted(clutter, 'file')} that held no image: reports and the like.")
    task = task or task_of_words(
        Counter(folder[-1] for folder, _, _ in named if folder), source.labels
    )
    labeller, claims = Labeller(task, source.labels, data), []
    for folder, image, original in named:
        labels = labeller.from_words(folder[-1], f"Folder {'/'.join(folder)}") if folder else None
        if labels is None or isinstance(labels, str):
            notes.skip(image, Cause.NO_LABEL, labels or "not inside a class's folder")
        else:
            split = SPLIT_WORDS[word(folder[0])] if len(folder) > 1 else None
            claims.append((Row(image, labels, split=split), original))
    labeller.report(notes)
    return Gathered(task, claims, in_words=True)


def _is_image(file: FileRef, reader: Reader) -> bool:
    header = reader.headers([file])[file]
    return isinstance(header, Unreadable) or header.kind != "clutter"


def _sort_out(
    files: Sequence[FileRef], name: Callable[[str], str], reader: Reader, notes: Notes
) -> tuple[list[tuple[str, Files]], int]:
    """The originals among these files, each with its name, and how many files were clutter."""
    grouped = group(reader.headers(files))
    in_folder = Counter(map(folder_of, files))

    def called(original: Files) -> str:
        """A series goes by its folder, unless it shares that with much else."""
        folder = folder_of(original[0])
        by_folder = len(original) > 1 and 2 * len(original) > in_folder[folder]
        return name(folder if by_folder else original[0].name)

    for file, reason in grouped.unreadable:
        notes.skip(name(file.name), Cause.UNREADABLE, reason)
    for original, reason in grouped.passed_over:
        notes.skip(called(original), Cause.OTHER_SERIES, reason)
    return [(called(original), original) for original in grouped.originals], grouped.clutter
