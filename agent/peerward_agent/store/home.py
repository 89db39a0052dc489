"""The home folder, as seen by the holder of its lock."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from peerward_agent.files import replacing
from peerward_agent.places import DATABASE, has_site, private_folder
from peerward_agent.store.blobs import Blobs
from peerward_agent.store.config import Config
from peerward_agent.store.database import Database, create_database
from peerward_protocol.errors import InputError
from peerward_protocol.participation import StoredStudy
from peerward_protocol.site import Stored
from peerward_protocol.values import StudyId


def create_home(folder: Path, config: Config) -> None:
    if has_site(folder):
        raise InputError(f"{folder} holds a site already. For another one, pass --home DIR.")
    ours = {"cache", "lock", "pacs"}
    if folder.exists() and any(p.name not in ours and p.name[0] != "." for p in folder.iterdir()):
        raise InputError(f"{folder} holds other files. A site needs a folder of its own.")
    with replacing(private_folder(folder) / DATABASE, private=True) as path:
        create_database(path, secrets.token_bytes(32), config)


def cases_file(folder: Path, study: StudyId) -> Path:
    return private_folder(folder / "studies" / study) / "cases"


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.db = Database(folder / DATABASE)
        self._blobs: dict[StudyId, Blobs] = {}
        self._scratch = folder / "scratch"
        shutil.rmtree(self._scratch, ignore_errors=True)

    def blobs(self, study: StudyId) -> Blobs:
        if study not in self._blobs:
            self._blobs[study] = Blobs(self.folder / "studies" / study / "blobs")
        return self._blobs[study]

    def cases(self, study: StudyId) -> Path:
        return cases_file(self.folder, study)

    def exclusions(self, study: StudyId) -> Path:
        """How many images were left out of the cases, by cause."""
        return self.cases(study).with_name("exclusions.json")

    def results(self, study: StudyId) -> Path:
        return private_folder(self.cases(study).with_name("results"))

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for a job's files, on the same disk as their final place."""
        self._scratch.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def stored(self, last_rounds: int | None = None) -> Stored:
        positions, studies = self.db.positions(), {}
        for folder in self.folder.glob("studies/*/blobs"):
            blobs = self.blobs(study := folder.parent.name)
            studies[study] = StoredStudy(positions.get(study), blobs.held(), blobs.partial())
        return Stored(self.db.records(last_rounds), self.db.invitations(), studies)
