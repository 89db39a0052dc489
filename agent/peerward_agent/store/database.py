"""The site's small state, in SQLite. Each write is on disk when its method returns."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from peerward_agent.store import spending
from peerward_agent.store.audit import AuditTrail
from peerward_agent.store.config import Config
from peerward_protocol.effects import Outcome, Position
from peerward_protocol.errors import PeerwardError
from peerward_protocol.values import CurveKey, SiteId, StudyId

FORMAT = 1

_SCHEMA = f"""
CREATE TABLE site (secret BLOB NOT NULL, config TEXT NOT NULL);
CREATE TABLE records (number INTEGER PRIMARY KEY, raw BLOB NOT NULL);
CREATE TABLE invitations (key TEXT PRIMARY KEY, expires INTEGER NOT NULL);
CREATE TABLE positions (study TEXT PRIMARY KEY, position TEXT NOT NULL);
CREATE TABLE history (
    study TEXT, round INTEGER, model_id TEXT, seconds REAL, train_seconds REAL,
    PRIMARY KEY (study, round)
);
CREATE TABLE traffic (study TEXT PRIMARY KEY, sent INTEGER NOT NULL, received INTEGER NOT NULL);
CREATE TABLE outcomes (
    study TEXT, round INTEGER, site TEXT, outcome TEXT NOT NULL, PRIMARY KEY (study, round, site)
) WITHOUT ROWID;
CREATE TABLE audit (number INTEGER PRIMARY KEY, entry TEXT NOT NULL, hash TEXT NOT NULL);
{spending.SCHEMA}
PRAGMA user_version = {FORMAT};
"""


def create_database(path: Path, secret: bytes, config: Config) -> None:
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript(_SCHEMA)
    db.execute("INSERT INTO site VALUES (?, ?)", (secret, config.model_dump_json()))
    db.close()


class Database:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, isolation_level=None)
        (found,) = self._db.execute("PRAGMA user_version").fetchone()
        if found != FORMAT:
            self._db.close()
            raise PeerwardError(
                f"{path.parent} has format {found}, and this Peerward reads format {FORMAT}."
                " Upgrade Peerward."
            )
        self._path = path
        self.audit = AuditTrail(self._db)
        self.spending = spending.Spending(self._db, self.transaction)
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        secret, config = self._db.execute("SELECT secret, config FROM site").fetchone()
        self.secret: bytes = secret
        self.config = Config.model_validate_json(config)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All of its writes or none. A full disk raises `OSError`, as it does for any file."""
        if self._db.in_transaction:
            yield
            return
        try:
            with self._db:
                self._db.execute("BEGIN")
                yield
        except sqlite3.OperationalError as error:
            raise OSError(None, str(error).capitalize(), str(self._path)) from error

    def _write(self, statement: str, values: tuple[object, ...]) -> None:
        with self.transaction():
            self._db.execute(statement, values)

    def configure(self, **changes: object) -> None:
        config = Config.model_validate(dict(self.config) | changes)
        self._write("UPDATE site SET config = ?", (config.model_dump_json(),))
        self.config = config

    def records(self) -> list[bytes]:
        return [raw for (raw,) in self._db.execute("SELECT raw FROM records ORDER BY number")]

    def add_record(self, raw: bytes) -> None:
        self._write("INSERT INTO records (raw) VALUES (?)", (raw,))

    def invitations(self) -> dict[CurveKey, int]:
        return dict(self._db.execute("SELECT key, expires FROM invitations"))

    def add_invitation(self, key: CurveKey, expires: int) -> None:
        self._write("INSERT INTO invitations VALUES (?, ?)", (key, expires))

    def positions(self) -> dict[StudyId, Position]:
        rows = self._db.execute("SELECT study, position FROM positions")
        return {study: Position.model_validate_json(position) for study, position in rows}

    def set_position(self, study: StudyId, position: Position) -> None:
        self._write("REPLACE INTO positions VALUES (?, ?)", (study, position.model_dump_json()))

    def note_training(self, study: StudyId, number: int, seconds: float) -> None:
        self._write(
            "REPLACE INTO history (study, round, train_seconds) VALUES (?, ?, ?)",
            (study, number, seconds),
        )

    def note_round(self, study: StudyId, number: int, model: str, seconds: float | None) -> None:
        self._write(
            "INSERT INTO history (study, round, model_id, seconds) VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET model_id = excluded.model_id,"
            " seconds = coalesce(seconds, excluded.seconds)",
            (study, number, model, seconds),
        )

    def note_outcomes(
        self, study: StudyId, number: int, outcomes: Mapping[SiteId, Outcome]
    ) -> None:
        for site, outcome in outcomes.items():
            self._write("REPLACE INTO outcomes VALUES (?, ?, ?, ?)", (study, number, site, outcome))

    def outcomes(self, study: StudyId) -> dict[SiteId, dict[Outcome, int]]:
        """For each site, in how many of this site's rounds it had each outcome."""
        counts: dict[SiteId, dict[Outcome, int]] = {}
        query = "SELECT site, outcome, count(*) FROM outcomes WHERE study = ? GROUP BY 1, 2"
        for site, outcome, count in self._db.execute(query, (study,)):
            counts.setdefault(site, {})[outcome] = count
        return counts

    def add_traffic(self, study: StudyId, sent: int, received: int) -> None:
        self._write(
            "INSERT INTO traffic VALUES (?, ?, ?) ON CONFLICT DO UPDATE"
            " SET sent = sent + excluded.sent, received = received + excluded.received",
            (study, sent, received),
        )

    def traffic(self, study: StudyId) -> tuple[int, int] | None:
        """The bytes of updates and models that were sent and received, as of the last round."""
        query = "SELECT sent, received FROM traffic WHERE study = ?"
        found: tuple[int, int] | None = self._db.execute(query, (study,)).fetchone()
        return found

    def history(self, study: StudyId) -> list[dict[str, Any]]:
        """The rounds that this site has finished."""
        columns = "round", "model_id", "seconds", "train_seconds"
        rows = self._db.execute(
            f"SELECT {', '.join(columns)} FROM history"
            " WHERE study = ? AND model_id IS NOT NULL ORDER BY round",
            (study,),
        )
        return [dict(zip(columns, row, strict=True)) for row in rows]
