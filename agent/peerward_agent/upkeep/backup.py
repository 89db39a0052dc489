"""A site as one zip file, taken at one moment even while its daemon runs."""

import shutil
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from peerward_agent import data_sets
from peerward_agent.files import move_into_place
from peerward_agent.imaging.cases import Cases
from peerward_agent.places import DATABASE, private_folder
from peerward_agent.progress import Progress
from peerward_agent.store.database import Database
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.values import Value

FORMAT = 1
LABEL = "peerward-backup.json"
CASES = "studies/*/cases"
ATTEMPTS = 20
PIECE = 1 << 20

_KEPT = "studies/**/*", "pacs/**/*", data_sets.FILE, "cache/splits-*.json"
_UNFINISHED = {".draft", ".part", ".unmasked"}


class Label(Value):
    """What a backup says of itself."""

    format: int = FORMAT
    name: str
    made: str
    home: str
    images: bool


def back_up(home: Path, out: Path, images: bool, progress: Progress) -> Label:
    if out.resolve().is_relative_to(home.resolve()):
        raise InputError("A backup inside the site's folder would be lost with it. Choose another.")
    for _ in range(ATTEMPTS):
        with ExitStack() as stack:
            still = stack.enter_context(
                tempfile.TemporaryDirectory(dir=private_folder(home / "scratch"))
            )
            try:
                files = _hold_still(home, Path(still), images, stack)
            except FileNotFoundError:
                continue  # a round ended at that very moment
            except sqlite3.Error as error:
                raise PeerwardError(f"{home} cannot be backed up: {error}.") from error
            with closing(Database(Path(still, DATABASE))) as db:
                made = datetime.now(UTC).isoformat(timespec="seconds")
                label = Label(name=db.config.name, made=made, home=str(home), images=images)
            _write(out, label, files, progress)
            return label
    raise PeerwardError("The site's files keep changing. Pause its studies, and try again.")


def _hold_still(
    home: Path, still: Path, images: bool, stack: ExitStack
) -> dict[str, Path | BinaryIO]:
    """Each thing is taken before what it names: database, blobs and cases, index, pixels.

    Only a residual is rewritten in place, so a second link keeps the rest. Pixels only grow.
    """
    files: dict[str, Path | BinaryIO] = {DATABASE: _snapshot(home / DATABASE, still / DATABASE)}
    pixel_files = set()
    for path in _kept(home, images):
        held = files[path.relative_to(home).as_posix()] = still / str(len(files))
        if path.is_relative_to(home / "studies") and path.suffix != ".residual":
            held.hardlink_to(path)
        else:
            shutil.copyfile(path, held)
        if path.match(CASES):  # read in place, where they find their pixels in a moved home too
            pixel_files |= {case.pixel_file for case in Cases.load(path)}
    for pixels in filter(Path.exists, map(Path, sorted(pixel_files))):
        index, folder = pixels.with_name("index.sqlite"), f"cache/{pixels.parent.name}"
        if index.exists():
            files[f"{folder}/{index.name}"] = _snapshot(index, still / str(len(files)))
            files[f"{folder}/{pixels.name}"] = stack.enter_context(pixels.open("rb"))
    return files


def _kept(home: Path, images: bool) -> Iterator[Path]:
    """Cases name rows of the prepared images, and would name other images in a new cache."""
    for pattern in _KEPT:
        for path in home.glob(pattern):
            wanted = path.suffix not in _UNFINISHED and (images or not path.match(CASES))
            if wanted and not path.is_dir():
                yield path


def _snapshot(database: Path, copy: Path) -> Path:
    with (
        closing(sqlite3.connect(database, timeout=120)) as source,
        closing(sqlite3.connect(copy)) as target,
    ):
        source.backup(target)
        if target.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError(f"{database.name} is damaged")
    return copy


def _write(out: Path, label: Label, files: dict[str, Path | BinaryIO], progress: Progress) -> None:
    """Windows ignores a file's mode, but a file keeps the rights of the folder it was made in."""
    with tempfile.TemporaryDirectory(prefix=".", suffix=".draft", dir=out.parent) as private:
        (draft := Path(private, out.name)).touch(0o600)
        with zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(LABEL, label.model_dump_json(indent=2))
            for done, (name, file) in enumerate(files.items()):
                progress("Writing the backup", done, len(files))
                with (
                    file.open("rb") if isinstance(file, Path) else file as source,
                    archive.open(name, "w", force_zip64=True) as target,
                ):
                    shutil.copyfileobj(source, target, PIECE)
        move_into_place(draft, out)
