"""Find the files that a table's rows name. Where a name fits several, none is guessed at."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.disk import FileRef, is_archive
from peerward_agent.imaging.formats.original import IMAGE_ENDINGS
from peerward_agent.imaging.header import Header
from peerward_agent.imaging.names import DOTTED_UID, loose_id, plain
from peerward_agent.imaging.tables.rows import Row

Found = list[FileRef] | str
"""The files, or why there are none."""
_HEADER_FIELDS = {
    "image": ("sop_uid",),
    "sop_uid": ("sop_uid",),
    "series_uid": ("series_uid",),
    "accession": ("accession",),
    "study_uid": ("study_uid",),
    "exam": ("study_uid", "accession"),
    "patient": ("patient",),
}
_NOT_FOUND = "file not found"


class Finder:
    def __init__(self, table: Path, images: Path | None, reader: Reader) -> None:
        if images and images.name.upper() == "DICOMDIR":
            images = images.parent
        self.unreadable: list[str] = []
        """Files that may be some row's, but whose headers could not be read."""
        self.against_headers: list[str] = []
        """Ids that were found as the name of a file or folder, whose headers hold other ids."""
        self._roots = [str(root) for root in (images, table.parent) if root]
        self._reader, self._disk = reader, reader.disk
        self._folders: dict[str, _Names] = {}
        self._by_field: dict[str, _Names] = {}

    def find(self, rows: Sequence[Row]) -> list[Found]:
        """Paths are taken from the images' folder or the table's. Only if most of them are not
        there is the folder searched: else a missing file would match its namesake elsewhere."""
        paths = {row.name: _parts(row.name) for row in rows if row.key == "image"}
        found = {name: self._at_path(name, parts) for name, parts in paths.items()}
        if 2 * _hits(found) < len(paths):
            # Folders that every path begins with only say where the export once was.
            shared = os.path.commonprefix([parts[:-1] for parts in paths.values()])  # noqa: RUF071
            for dropped in range(len(shared) + 1):
                searched = {name: self._search(parts[dropped:]) for name, parts in paths.items()}
                if _hits(searched) > 2 * _hits(found):
                    found = searched
                    break
        if not _hits(found):
            found = {name: files for name, files in found.items() if not DOTTED_UID.fullmatch(name)}
        by_id = [row for row in rows if row.key != "image" or row.name not in found]
        in_headers = {(row.key, field) for row in by_id if (field := self._field_with(row))}
        return [
            found[row.name]
            if row.key == "image" and row.name in found
            else self._by_identifier(row, [field for key, field in in_headers if key == row.key])
            for row in rows
        ]

    def _at_path(self, name: str, parts: list[str]) -> Found:
        for root in self._roots:
            for spelling in (name, name.replace("\\", "/")):
                path = os.path.normpath(os.path.join(root, spelling))  # noqa: PTH118
                if self._disk.stamp(path):
                    return self._files_at(path)
        for root in self._roots:
            path = root
            for part in parts:
                if path not in self._folders:
                    inside = self._disk.names(path) or ()
                    self._folders[path] = _Names((k, one) for one in inside for k in _keys(one))
                entries = [".."] if part == ".." else self._folders[path].get(part)
                if len(entries) > 1:
                    return _ambiguous(entries)
                if not entries:
                    break
                path = os.path.normpath(os.path.join(path, entries[0]))  # noqa: PTH118
            else:
                if parts:
                    return self._files_at(path)
        return _NOT_FOUND

    def _files_at(self, path: str) -> list[FileRef]:
        if self._disk.is_folder(path) or is_archive(FileRef(path)) or path.endswith("DICOMDIR"):
            return list(self._disk.files(path))
        return [FileRef(path)]

    @cached_property
    def _files(self) -> list[FileRef]:
        return list(self._disk.files(self._roots[0]))

    @cached_property
    def _below(self) -> dict[str, list[FileRef]]:
        """The files at or below each name under the root."""
        below = defaultdict(list)
        for file in self._files:
            name = file.name
            while len(name) > len(self._roots[0]):
                below[name].append(file)
                name = name.rpartition(os.sep)[0]
        return below

    @cached_property
    def _by_name(self) -> "_Names":
        return _Names((key, name) for name in self._below for key in _keys(_parts(name)[-1]))

    @cached_property
    def _by_ending(self) -> "_Names":
        """By the last few parts of the path, since many files may be called "view1.jpg"."""
        depth = len(_parts(self._roots[0]))
        return _Names(
            ("/".join([*parts[start:-1], key]), name)
            for name in self._below
            for parts in [_parts(name)]
            for start in range(depth, len(parts) - 1)
            for key in _keys(parts[-1])
        )

    def _search(self, parts: list[str]) -> Found:
        names = (self._by_ending if len(parts) > 1 else self._by_name).get("/".join(parts))
        # Numbered files are often kept in numbered folders.
        names = [name for name in names if self._below[name][0].name == name] or names
        return self._one_place(names) if names else _NOT_FOUND

    def _one_place(self, names: list[str]) -> Found:
        """A folder and a file inside it may have the same name."""
        outer = [n for n in names if not any(n.startswith(other + os.sep) for other in names[:9])]
        if len(outer) > 1:
            return _ambiguous([name[len(self._roots[0]) + 1 :] for name in outer])
        return self._below[outer[0]]

    @cached_property
    def _headers(self) -> dict[str, tuple[FileRef, Header]]:
        headers = self._reader.headers(self._files).items()
        self.unreadable = [file.name for file, found in headers if not isinstance(found, Header)]
        return {file.name: (file, found) for file, found in headers if isinstance(found, Header)}

    def _field_with(self, row: Row) -> str | None:
        """The header field in which some file has the row's id."""
        for field in _HEADER_FIELDS[row.key]:
            if field not in self._by_field:
                self._by_field[field] = _Names(
                    (getattr(header, field), name) for name, (_, header) in self._headers.items()
                )
            if self._by_field[field].get(row.name):
                return field
        return None

    def _by_identifier(self, row: Row, trusted: Sequence[str]) -> Found:
        """Other rows were found in the `trusted` fields, so a file with another id there is not
        this row's, whatever its name: exports number their files and folders too."""
        if field := self._field_with(row):
            names = self._by_field[field].get(row.name)
            return self._of_one_patient(row, field, [self._headers[name] for name in names])
        # MIMIC-CXR's folders put "s" before an exam's number, and "p" before a patient's.
        prefix = {"exam": "s", "patient": "p"}.get(row.key, "")
        names = self._by_name.get(row.name) or self._by_name.get(prefix + row.name)
        if names := [name for name in names if not self._has_id(name, trusted)]:
            if self._has_id(names[0], _HEADER_FIELDS[row.key][-1:]):
                self.against_headers.append(row.name)
            return self._one_place(names)
        if row.key == "image":
            return _NOT_FOUND
        return f"no image with this {row.key.replace('_uid', ' UID')} was found"

    def _has_id(self, name: str, fields: Sequence[str]) -> bool:
        known = (self._headers.get(file.name) for file in self._below[name])
        return any(getattr(header, field) for _, header in filter(None, known) for field in fields)

    def _of_one_patient(self, row: Row, field: str, found: list[tuple[FileRef, Header]]) -> Found:
        if len({plain(getattr(header, field)) for _, header in found}) > 1:
            return "it fits several ids that differ only in leading zeros"
        if len({plain(header.patient) for _, header in found}) > 1:
            found = [(f, h) for f, h in found if loose_id(h.patient) == loose_id(row.patient)]
            if not row.patient or len({plain(h.patient) for _, h in found}) != 1:
                return "it fits the images of several patients"
        if row.key == "patient" and row.date:
            found = [(f, h) for f, h in found if h.date[:8] in ("", row.date[:8])]
        return [file for file, _ in found] or "this patient has no image of that date"


class _Names:
    """Values by name: as written, else in any letter case, else with any leading zeros."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self._pairs = [(name, value) for name, value in pairs if name]
        self._maps: dict[Callable[[str], str], dict[str, list[str]]] = {}

    def get(self, name: str) -> list[str]:
        spellings: tuple[Callable[[str], str], ...] = (str, plain, loose_id)
        for spell in spellings:
            if spell not in self._maps:
                self._maps[spell] = defaultdict(list)
                for known, value in self._pairs:
                    self._maps[spell][spell(known)].append(value)
            if values := self._maps[spell].get(spell(name)):
                return values
        return []


def _hits(found: dict[str, Found]) -> int:
    return sum(files != _NOT_FOUND for files in found.values())


def _parts(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", path) if part not in ("", ".")]


def _keys(name: str) -> list[str]:
    """A table may leave out an image's ending."""
    lower = name.lower()
    return [name, *(name[: -len(end)] for end in (*IMAGE_ENDINGS, ".zip") if lower.endswith(end))]


def _ambiguous(names: Sequence[str]) -> str:
    return f"the name fits {len(names)} files, such as {names[0]} and {names[1]}"
