"""From a table, class folders or loose inputs to originals, each with what is said of it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.disk import FileRef, Unreadable, in_pacs, is_archive, members
from peerward_agent.imaging.formats.original import IMAGE_ENDINGS
from peerward_agent.imaging.header import Header
from peerward_agent.imaging.matching.claims import Claim, Gathered, Named, named_from, sort_out
from peerward_agent.imaging.matching.class_folders import from_class_folders
from peerward_agent.imaging.matching.finder import Finder, Found
from peerward_agent.imaging.matching.grouping import Files, folder_of
from peerward_agent.imaging.notes import Cause, Notes, counted, some
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.tables.labels import Task
from peerward_agent.imaging.tables.rows import Row, read_table
from peerward_protocol.data_settings import DataSettings
from peerward_protocol.errors import InputError

_MOST_VIEWS = 4
"""More pictures than this in a row's folder are the slices of a volume."""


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
    is_folder = reader.disk.is_folder(str(source.path)) or is_archive(FileRef(str(source.path)))
    if source.pacs and (source.images or is_folder):
        raise InputError("--pacs takes a table of accession numbers or UIDs, and no folder.")
    if is_folder:
        return from_class_folders(source, task, data, reader, notes)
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

    originals = _some_originals(str(path), files, name, reader, notes)
    return [(Row(called, ()), original) for called, original in originals]


def _from_table(
    source: DataSource, task: Task | None, data: DataSettings, reader: Reader, notes: Notes
) -> Gathered:
    table = read_table(source, task, data, notes)
    if source.pacs:
        return Gathered(
            table.task, from_pacs(source.pacs, table.rows, reader, notes), table.in_words
        )
    finder = Finder(source.path, source.images, reader)
    found = finder.find(table.rows)
    several = [files for files in found if isinstance(files, list) and len(files) > 1]
    reader.headers([file for files in several for file in files])
    name = named_from(source.images or source.path.parent)
    if finder.unreadable:
        notes.warn(
            f"Could not read {counted(len(finder.unreadable), 'file')} to match with the table: "
            f"{some(map(name, finder.unreadable))}."
        )
    if finder.against_headers:
        notes.warn(
            "These ids are in no DICOM header, and were matched with the names of files and "
            f"folders: {some(finder.against_headers)}. Make sure that those names mean the same."
        )
    claims = claims_of(table.rows, found, lambda row, full: name(full), reader, notes)
    if spread := {row.siblings for row, _ in claims if row.key == "patient" and not row.date} - {
        ""
    }:
        notes.warn(
            f"Rows are matched by patient, so one label goes to all the images of "
            f"{counted(len(spread), 'patient')}. If a column names the image or the exam, give it "
            "with --columns image=NAME or --columns accession=NAME."
        )
    return Gathered(table.task, claims, table.in_words)


def from_pacs(pacs: Path, rows: Sequence[Row], reader: Reader, notes: Notes) -> list[Claim]:
    from peerward_agent.imaging.pacs.retrieval import find_in_pacs

    return claims_of(rows, find_in_pacs(pacs, rows, reader), named_by_uid, reader, notes)


def named_by_uid(row: Row, full: str) -> str:
    return f"{row.name}/{full.rpartition(os.sep)[2]}"


def claims_of(
    rows: Sequence[Row],
    found: Sequence[Found],
    name: Callable[[Row, str], str],
    reader: Reader,
    notes: Notes,
) -> list[Claim]:
    claims: list[Claim] = []
    sorted_out: dict[Files, list[Named]] = {}
    for row, files in zip(rows, found, strict=True):
        if isinstance(files, str):
            notes.skip(row.name, Cause.NOT_FOUND, files)
        elif len(files) == 1 and not is_archive(files[0]) and not in_pacs(files[0]):
            claims.append((row, (files[0],)))
        else:
            if (key := tuple(files)) not in sorted_out:
                originals = _some_originals(row.name, files, partial(name, row), reader, notes)
                sorted_out[key] = _for_one_row(row, originals, reader, notes)
            for called, original in sorted_out[key]:
                alone = len(sorted_out[key]) == 1
                claims.append(
                    (row if alone else replace(row, name=called, siblings=row.name), original)
                )
    return claims


def _some_originals(
    asked: str, files: Sequence[FileRef], name: Callable[[str], str], reader: Reader, notes: Notes
) -> list[Named]:
    """What was asked for never vanishes without a reason."""
    skipped = len(notes.skipped)
    originals, _ = sort_out(files, name, reader, notes)
    if not originals and skipped == len(notes.skipped):
        notes.skip(asked, Cause.NOT_FOUND, "there is no image in it")
    return originals


def _for_one_row(row: Row, originals: list[Named], reader: Reader, notes: Notes) -> list[Named]:
    """Which of the many images that a row names its label is about."""
    headers = [reader.headers(files[:1])[files[0]] for _, files in originals]
    known = [(one, h) for one, h in zip(originals, headers, strict=True) if isinstance(h, Header)]
    kinds = {header.kind for _, header in known}
    pictures = tuple(files[0] for _, files in originals)
    if (
        kinds == {"picture"}
        and row.key in ("image", "series_uid")
        and len(pictures) > _MOST_VIEWS
        and len(set(map(folder_of, pictures))) == 1
    ):
        return [(row.name, pictures)]
    has_chest = not all(header.other_body_part for _, header in known if header.kind != "picture")
    kept = []
    for (called, files), header in known:
        if header.kind == "picture" and "dicom" in kinds:
            notes.skip(called, Cause.OTHER_SERIES, "a picture beside the row's DICOM images")
        elif header.other_body_part and has_chest:
            notes.skip(called, Cause.OTHER_SERIES, "it shows another part than the chest")
        else:
            kept.append((called, files))
    return kept
