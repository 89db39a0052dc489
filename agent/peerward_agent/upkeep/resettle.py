"""Fits an unpacked backup to its new folder, its new machine and the time that has passed."""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from peerward_agent import data_sets
from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.disk import IN_PACS, FileRef, in_pacs
from peerward_agent.imaging.pacs.archive import list_archives
from peerward_agent.network.interfaces import obstacle_to_listening
from peerward_agent.places import DATABASE, pacs_folder
from peerward_agent.store.audit import RESTORED
from peerward_agent.store.database import Database
from peerward_agent.upkeep.backup import CASES
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import Ledger
from peerward_protocol.records import read_stored
from peerward_protocol.values import StudyId


def resettle(draft: Path, home: Path, made: str) -> list[str]:
    """`draft` is about to become `home`. Gives what the operator has yet to do."""
    originals_gone = _move_cases(draft, home)
    _move_data_sets(draft / data_sets.FILE, home)
    with closing(Database(draft / DATABASE)) as db:
        return _pause_studies(db, made, draft, originals_gone) + _about_this_machine(db, draft)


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
        sources = json.loads(path.read_bytes())
        for source in sources.values():
            source["pacs"] = source.get("pacs") and _pacs_here(source["pacs"], home)
        path.write_text(json.dumps(sources, indent=2), encoding="utf-8")


def _pacs_here(old: str, home: Path) -> str:
    return str(pacs_folder(home) / PureWindowsPath(old).name)


def _pause_studies(db: Database, made: str, draft: Path, originals_gone: set[StudyId]) -> list[str]:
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
        db.audit.append({"event": RESTORED, "backup": made})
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
