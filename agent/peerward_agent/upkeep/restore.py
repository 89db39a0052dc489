"""A backup made into a site again, in a folder that has none."""

import json
import shutil
import sqlite3
import tempfile
import zipfile
from pathlib import Path

from peerward_agent import data_sets
from peerward_agent.control.rendezvous import try_lock
from peerward_agent.files import flush
from peerward_agent.places import DATABASE, has_site, private_folder
from peerward_agent.progress import Progress
from peerward_agent.upkeep.backup import FORMAT, LABEL, PIECE, Label
from peerward_agent.upkeep.resettle import resettle
from peerward_protocol.errors import InputError

_PARTS = "studies", "pacs", "cache", data_sets.FILE, DATABASE
"""The database comes last, since it is what makes a folder a site."""
_LABEL_BYTES = 1 << 16
_DAMAGE = (
    zipfile.BadZipFile,
    sqlite3.DatabaseError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def restore(backup: Path, home: Path, progress: Progress) -> tuple[Label, list[str]]:
    """What the backup says of itself, and what the operator has yet to do."""
    if not backup.is_file():
        raise InputError(f"There is no backup file {backup}.")
    _require_empty(home)
    try:
        with zipfile.ZipFile(backup) as archive:
            label = _read_label(archive)
            if not (lock := try_lock(private_folder(home))):
                raise InputError(f"Another peerward command is using {home}.")
            try:
                _require_empty(home)
                return label, _restore(archive, label, home, progress)
            finally:
                lock.release()
    except _DAMAGE as error:
        raise InputError(
            f"{backup} is damaged, or is not a file from `peerward backup`. Nothing was restored."
        ) from error


def _require_empty(home: Path) -> None:
    if home.exists() and any(p.name != "lock" and p.name[0] != "." for p in home.iterdir()):
        raise InputError(
            f"{home} holds {'a site' if has_site(home) else 'other files'}, and a restore"
            " overwrites nothing. Rename that folder, or pass --home DIR."
        )


def _read_label(archive: zipfile.ZipFile) -> Label:
    with archive.open(LABEL) as file:
        said = dict(json.loads(file.read(_LABEL_BYTES)))
    if said["format"] != FORMAT:
        raise InputError("This backup is from a newer Peerward. Upgrade it here.")
    return Label.model_validate(said)


def _restore(archive: zipfile.ZipFile, label: Label, home: Path, progress: Progress) -> list[str]:
    with tempfile.TemporaryDirectory(prefix=".restoring-", dir=home) as name:
        draft = Path(name).resolve()
        _unpack(archive, draft, progress)
        if not has_site(draft):
            raise KeyError(DATABASE)
        steps = resettle(draft, label.made)
        for path in filter(Path.is_file, draft.rglob("*")):
            flush(path)
        for part in _PARTS:
            if (draft / part).exists():
                (draft / part).rename(home / part)
    return steps


def _unpack(archive: zipfile.ZipFile, folder: Path, progress: Progress) -> None:
    """Only plain files are made, so that no link can lead out of the folder."""
    members = [member for member in archive.infolist() if member.filename != LABEL]
    size = sum(member.file_size for member in members)
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"The site needs {size / 1e9:.1f} GB, and {folder.parent} has {free / 1e9:.1f} GB free."
        )
    for done, member in enumerate(members):
        progress("Unpacking the backup", done, len(members))
        path = (folder / member.filename).resolve()
        stored = member.compress_type == zipfile.ZIP_STORED
        if not (stored and any(path.is_relative_to(folder / part) for part in _PARTS)):
            raise ValueError("not a member of a backup")
        for parent in reversed(path.relative_to(folder).parents):
            private_folder(folder / parent)
        path.touch(0o600)
        with archive.open(member) as source, path.open("wb") as target:
            shutil.copyfileobj(source, target, PIECE)
