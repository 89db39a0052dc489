"""Fits an unpacked backup to its new machine, and to the time that has passed."""

from contextlib import closing
from pathlib import Path

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.disk import in_pacs
from peerward_agent.imaging.pacs.archive import list_archives
from peerward_agent.network.interfaces import obstacle_to_listening
from peerward_agent.places import DATABASE
from peerward_agent.store.audit import RESTORED
from peerward_agent.store.database import Database
from peerward_agent.upkeep.backup import CASES
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import Ledger
from peerward_protocol.records import read_stored
from peerward_protocol.values import StudyId


def resettle(draft: Path, made: str) -> list[str]:
    """`draft` is about to become the home. Gives what the operator has yet to do."""
    originals_gone = _sort_cases(draft)
    with closing(Database(draft / DATABASE)) as db:
        return _pause_studies(db, made, draft, originals_gone) + _about_this_machine(db, draft)


def _sort_cases(draft: Path) -> set[StudyId]:
    """Drop those whose pixels did not come. Gives the studies whose originals are elsewhere."""
    originals_gone = set()
    for path in draft.glob(CASES):
        cases = Cases.load(path)
        if not all(Path(file).is_relative_to(draft) for file in {c.pixel_file for c in cases}):
            path.unlink()
        elif not all(in_pacs(c.files[0]) or Path(c.files[0].path).exists() for c in cases[:1]):
            originals_gone.add(path.parent.name)
    return originals_gone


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
