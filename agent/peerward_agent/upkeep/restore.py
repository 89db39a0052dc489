"""A backup made into a site again, in a folder that has none."""

import json
import shutil
import sqlite3
import tempfile
import zipfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from peerward_agent.control.rendezvous import try_lock
from peerward_agent.files import flush
from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.disk import IN_PACS, FileRef, in_pacs
from peerward_agent.imaging.pacs.archive import list_archives
from peerward_agent.network.interfaces import obstacle_to_listening
from peerward_agent.places import DATABASE, has_site, pacs_folder, private_folder
from peerward_agent.progress import Progress
from peerward_agent.store.audit import RESTORED
from peerward_agent.store.database import Database
from peerward_agent.upkeep.backup import CASES, FORMAT, LABEL, PIECE, Label
from peerward_protocol.errors import InputError
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import Ledger
from peerward_protocol.records import read_stored
from peerward_protocol.values import StudyId

_DATA_SETS = "data-sets.json"
_PARTS = "studies", "pacs", "cache", _DATA_SETS, DATABASE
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
        originals_gone = _move_cases(draft, home)
        _move_data_sets(draft / _DATA_SETS, home)
        with closing(Database(draft / DATABASE)) as db:
            steps = _pause_studies(db, label, draft, originals_gone)
            steps += _about_this_machine(db, draft)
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


def _move_cases(draft: Path, home: Path) -> set[StudyId]:
    """Point them at their new home. Gives the studies whose originals are not on this machine."""

    def file_here(file: FileRef) -> FileRef:
        return file._replace(path=IN_PACS + _pacs_here(file.path, home)) if in_pacs(file) else file

    originals_gone = set()
    for path in draft.glob(CASES):
        cases = Cases.load(path)
        # Read as a Windows path, since those take both kinds of separator.
        pixels = {
            old: Path("cache", *PureWindowsPath(old).parts[-2:])
            for old in {case.pixel_file for case in cases}
        }
        if not all((draft / file).exists() for file in pixels.values()):
            path.unlink()
            continue
        moved = (
            replace(
                c, pixel_file=str(home / pixels[c.pixel_file]), files=(*map(file_here, c.files),)
            )
            for c in cases
        )
        path.write_bytes(Cases(moved, cases.classes, cases.image_size).to_bytes())
        if not all(in_pacs(c.files[0]) or Path(c.files[0].path).exists() for c in cases[:1]):
            originals_gone.add(path.parent.name)
    return originals_gone


def _move_data_sets(path: Path, home: Path) -> None:
    if path.exists():
        data_sets = json.loads(path.read_bytes())
        for source in data_sets.values():
            source["pacs"] = source.get("pacs") and _pacs_here(source["pacs"], home)
        path.write_text(json.dumps(data_sets, indent=2), encoding="utf-8")


def _pacs_here(old: str, home: Path) -> str:
    return str(pacs_folder(home) / PureWindowsPath(old).name)


def _pause_studies(
    db: Database, label: Label, draft: Path, originals_gone: set[StudyId]
) -> list[str]:
    """A patient may have withdrawn since the backup, so nothing trains until the operator says."""
    ledger = Ledger(me := Identity(db.secret).site)
    for raw in db.records():
        ledger.add(read_stored(raw))
    joined = [
        study
        for study in ledger.studies.values()
        if me in study.approved and me not in study.declined and not ledger.replacement(study)
    ]
    unfinished = [study for study in joined if me not in study.finals]
    with db.transaction():
        db.audit.append({"event": RESTORED, "backup": label.made})
        db.configure(paused=db.config.paused | {study.id for study in unfinished})
    with_cases = {path.parent.name for path in draft.glob(CASES)}
    steps = [
        "Repeat each `data exclude`, `peers remove`, `privacy policy` and `study purge` that you"
        " gave after the backup."
    ]
    for study in joined:
        again = "give its data again with `peerward study approve --data`"
        if study in unfinished and study.approved[me].fingerprint and study.id not in with_cases:
            steps.append(f'"{study.name}" has no images here: {again}.')
        elif study.id in originals_gone:
            steps.append(f'To view the original images of "{study.name}", {again}.')
        if study in unfinished:
            steps.append(f'"{study.name}" is paused until you give `peerward study resume`.')
    return steps


def _about_this_machine(db: Database, draft: Path) -> list[str]:
    steps = []
    if (listen := db.config.listen) and (obstacle := obstacle_to_listening(listen, False)):
        steps.append(
            f"The site cannot listen on {listen}: {obstacle}. Unless that is the old site still"
            " running, start it once with `peerward run --listen HOST:PORT`."
        )
    for pacs in list_archives(draft):
        if not all(file.exists() for file in (pacs.ca, pacs.certificate, pacs.key) if file):
            steps.append(
                f'The certificates of the PACS "{pacs.name}" are not on this machine. Give them'
                " with `peerward pacs add --replace`."
            )
    return steps
