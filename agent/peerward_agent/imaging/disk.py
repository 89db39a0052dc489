"""Files, whether loose or inside a zip archive, and a record of what was seen of them."""

import os
import stat
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import IO, NamedTuple

from peerward_agent.files import replacing
from peerward_agent.imaging import limits
from peerward_agent.imaging.names import natural
from peerward_protocol.errors import InputError

_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_FOLDER = "folder"
IN_PACS = "pacs:"
"""Begins the path of a file in a PACS. The rest is the path of that PACS's settings."""
_held: dict["FileRef", bytes] = {}


class Unreadable(Exception):
    """Why one file cannot be used. It quotes nothing from inside the file."""

    def __init__(self, reason: str, lasting: bool = True) -> None:
        super().__init__(reason, lasting)
        self.reason = reason
        self.lasting = lasting
        """Whether the same file is sure to fail again."""

    def __str__(self) -> str:
        return self.reason


class FileRef(NamedTuple):
    path: str
    member: str = ""
    """The name inside the zip archive at `path`, if it is in one. In a PACS, the UIDs."""

    @property
    def name(self) -> str:
        return os.sep.join([self.path, *_steps(self.member)]) if self.member else self.path  # noqa: PTH118


@contextmanager
def holding(files: Mapping[FileRef, bytes]) -> Iterator[None]:
    """Let a decoder process open what a PACS has sent."""
    _held.update(files)
    try:
        yield
    finally:
        _held.clear()


def open_file(file: FileRef) -> IO[bytes]:
    if in_pacs(file):
        if file not in _held:
            raise Unreadable("it is in a PACS, and has not been retrieved", lasting=False)
        return BytesIO(_held[file])
    if not file.member:
        info = Path(file.path).stat()
        if not stat.S_ISREG(info.st_mode):
            is_folder = stat.S_ISDIR(info.st_mode)
            raise Unreadable("the folder cannot be opened" if is_folder else "not a file", False)
        check_bytes(info.st_size)
        return Path(file.path).open("rb")
    archive = _archive(file.path, _stamp(file.path))
    entry = archive.getinfo(file.member)
    if entry.flag_bits & 1:
        raise Unreadable("the archive has a password; unpack it first")
    check_bytes(entry.file_size)
    try:
        return archive.open(entry)
    except NotImplementedError:
        raise Unreadable("the archive's compression is not supported; unpack it first") from None


def read_file(file: FileRef) -> bytes:
    with open_file(file) as stream:
        return stream.read()


def write_whole(path: Path, data: bytes) -> None:
    """After a crash the file is either the old one or the new one. It is the owner's alone."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, private=True) as draft:
        draft.write_bytes(data)


def in_pacs(file: FileRef) -> bool:
    return file.path.startswith(IN_PACS)


def is_archive(file: FileRef) -> bool:
    return not file.member and file.path.lower().endswith(".zip")


@dataclass
class Disk:
    """Ingest looks at the disk only through this, so that it can tell later if anything changed."""

    stamps: dict[str, str] = field(default_factory=dict)
    listings: dict[str, list[str] | None] = field(default_factory=dict)

    def stamp(self, path: str) -> str:
        """Changes whenever the file does. Empty if there is no such file."""
        if path not in self.stamps:
            self.stamps[path] = _stamp(path)
        return self.stamps[path]

    def is_folder(self, path: str) -> bool:
        return self.stamp(path) == _FOLDER

    def names(self, folder: str) -> list[str] | None:
        """None if the folder cannot be listed."""
        if folder not in self.listings:
            self.listings[folder] = _names(folder)
        return self.listings[folder]

    def unchanged(self) -> bool:
        return all(_stamp(path) == seen for path, seen in self.stamps.items()) and all(
            _names(folder) == seen for folder, seen in self.listings.items()
        )

    def files(self, path: str) -> Iterator[FileRef]:
        """Every file at or below `path`. What cannot be opened comes as itself."""
        if Path(path).name.upper() == "DICOMDIR" and not self.is_folder(path):
            path = str(Path(path).parent)
        pending, visited, count = [path], set(), 0
        while pending:
            path = pending.pop()
            if self.is_folder(path) and (names := self.names(path)) is not None:
                # Links may lead in a circle.
                if (real := os.path.realpath(path)) not in visited:
                    visited.add(real)
                    names = sorted(names, key=natural, reverse=True)
                    pending += [os.path.join(path, name) for name in names]  # noqa: PTH118
            elif (count := count + 1) > limits.FOLDER_FILES:
                raise InputError(f"A folder may hold {limits.FOLDER_FILES:,} files at most.")
            elif is_archive(FileRef(path)):
                try:
                    yield from members(path)
                except Unreadable:
                    yield FileRef(path)
            else:
                yield FileRef(path)


def members(path: str) -> list[FileRef]:
    names = _archive(path, _stamp(path)).namelist()
    return [
        FileRef(path, name)
        for name in sorted(names, key=natural)
        if _steps(name)[-1] and not any(map(_is_hidden, _steps(name)))
    ]


def _steps(member: str) -> list[str]:
    """Windows PowerShell writes archives with backslashes."""
    return member.replace("\\", "/").split("/")


@lru_cache(maxsize=4)
def _archive(path: str, stamp: str) -> zipfile.ZipFile:
    """Kept open: an archive's directory is too long to read again for each file."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        raise Unreadable("the zip archive is damaged or incomplete") from None
    unpacked = sum(info.file_size for info in archive.infolist())
    allowed = max(limits.FILE_BYTES, limits.ARCHIVE_RATIO * Path(path).stat().st_size)
    allowed = min(allowed, limits.ARCHIVE_BYTES)
    if len(archive.infolist()) > limits.ARCHIVE_FILES or unpacked > allowed:
        archive.close()
        raise Unreadable(
            f"the archive is too large: the limit is {limits.ARCHIVE_FILES:,} files and, for "
            f"one of its size, {allowed // limits.MB:,} MB unpacked"
        )
    return archive


def check_bytes(size: int) -> None:
    if size > limits.FILE_BYTES:
        raise Unreadable(f"the file is too large: the limit is {limits.FILE_BYTES // limits.MB} MB")


def _is_hidden(name: str) -> bool:
    return (name.startswith(".") and name != ".") or name.lower() in _SYSTEM_NAMES


def _stamp(path: str) -> str:
    try:
        info = os.stat(path)  # noqa: PTH116  # Path() would triple the time of a repeat run
    except (OSError, ValueError):
        return ""
    if stat.S_ISREG(info.st_mode):
        return f"{info.st_size} {info.st_mtime_ns} {info.st_ctime_ns}"
    return _FOLDER if stat.S_ISDIR(info.st_mode) else ""


def _names(folder: str) -> list[str] | None:
    try:
        return sorted(name for name in os.listdir(folder) if not _is_hidden(name))  # noqa: PTH208
    except OSError:
        return None
