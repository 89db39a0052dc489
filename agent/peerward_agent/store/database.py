"""The site's small state. A write is on disk when its method returns, unless it is not `flushed`.

The SQL must run on SQLite 3.26, which is what Red Hat's systems of version 8 have.
"""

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
CREATE TABLE records (number INTEGER PRIMARY KEY, study TEXT, round INTEGER, raw BLOB NOT NULL);
CREATE TABLE invitations (key TEXT PRIMARY KEY, expires INTEGER NOT NULL);
CREATE TABLE positions (study TEXT PRIMARY KEY, position TEXT NOT NULL);
CREATE TABLE history (
    study TEXT, round INTEGER, model_id TEXT, seconds REAL, train_seconds REAL,
    PRIMARY KEY (study, round)
);
CREATE TABLE traffic (study TEXT PRIMARY KEY, sent INTEGER NOT NULL, received INTEGER NOT NULL);
CREATE TABLE outcomes (
    study TEXT, site TEXT, outcome TEXT, rounds INTEGER NOT NULL, latest INTEGER,
    PRIMARY KEY (study, site, outcome)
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
        secret, config = self._db.execute("SELECT secret, config FROM site").fetchone()
        self.secret: bytes = secret
        self.config = Config.model_validate_json(config)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def transaction(self, flushed: bool = True) -> Iterator[None]:
        """All of its writes or none. A full disk raises `OSError`, as it does for any file.

        One that is not `flushed` outlasts a power cut only once a later one has been.
        """
        if self._db.in_transaction:
            yield
            return
        try:
            self._db.execute(f"PRAGMA synchronous = {'FULL' if flushed else 'NORMAL'}")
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

    def records(self, last_rounds: int | None = None) -> list[bytes]:
        """With `last_rounds`, less those of earlier rounds that `add_record` was given a place for.

        A study's first round stays, by which it is known to have begun.
        """
        rows = self._db.execute(
            "WITH done AS"
            " (SELECT study, min(round) AS first, max(round) AS last FROM history"
            " WHERE model_id IS NOT NULL GROUP BY study)"
            " SELECT raw FROM records LEFT JOIN done USING (study)"
            " WHERE coalesce(round = first OR round > last - ?1, 1) ORDER BY number",
            (last_rounds,),
        )
        return [raw for (raw,) in rows]

    def add_record(self, raw: bytes, place: tuple[StudyId, int] | None) -> None:
        """`place` is its study and round, if it is not needed to tell where the study stands."""
        values = *(place or (None, None)), raw
        self._write("INSERT INTO records (study, round, raw) VALUES (?, ?, ?)", values)

    def invitations(self) -> dict[CurveKey, int]:
        return dict(self._db.execute("SELECT key, expires FROM invitations"))

    def add_invitation(self, key: CurveKey, expires: int) -> None:
        self._write("INSERT INTO invitations VALUES (?, ?)", (key, expires))

    def positions(self) -> dict[StudyId, Position]:
        rows = self._db.execute("SELECT study, position FROM positions")
        return {study: Position.model_validate_json(position) for study, position in rows}

    def set_position(self, study: StudyId, position: Position) -> None:
        self._write("REPLACE INTO positions VALUES (?, ?)", (study, position.model_dump_json()))

    def note_training(self, study: StudyId, number: int, seconds: float = 0) -> None:
        """With no seconds as it begins, for the privacy ledger, and again when it is done."""
        self._write(
            "REPLACE INTO history (study, round, train_seconds) VALUES (?, ?, ?)",
            (study, number, seconds),
        )

    def trained(self, study: StudyId) -> set[int]:
        """The rounds that this site has begun to train."""
        query = "SELECT round FROM history WHERE study = ? AND train_seconds IS NOT NULL"
        return {number for (number,) in self._db.execute(query, (study,))}

    def note_round(self, study: StudyId, number: int, model: str, seconds: float | None) -> None:
        self._write(
            "INSERT INTO history (study, round, model_id, seconds) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (study, round) DO UPDATE SET model_id = excluded.model_id,"
            " seconds = coalesce(seconds, excluded.seconds)",
            (study, number, model, seconds),
        )

    def note_outcomes(
        self, study: StudyId, number: int, outcomes: Mapping[SiteId, Outcome]
    ) -> None:
        """The latest round may be noted again, after a late update, and then counts once."""
        for site, outcome in outcomes.items():
            self._write(
                "UPDATE outcomes SET rounds = rounds - 1, latest = NULL"
                " WHERE study = ? AND site = ? AND latest = ?",
                (study, site, number),
            )
            self._write(
                "INSERT INTO outcomes VALUES (?, ?, ?, 1, ?) ON CONFLICT (study, site, outcome)"
                " DO UPDATE SET rounds = rounds + 1, latest = excluded.latest",
                (study, site, outcome, number),
            )

    def outcomes(self, study: StudyId) -> dict[SiteId, dict[Outcome, int]]:
        """For each site, in how many of this site's rounds it had each outcome."""
        counts: dict[SiteId, dict[Outcome, int]] = {}
        query = "SELECT site, outcome, rounds FROM outcomes WHERE study = ? AND rounds"
        for site, outcome, count in self._db.execute(query, (study,)):
            counts.setdefault(site, {})[outcome] = count
        return counts

    def add_traffic(self, study: StudyId, sent: int, received: int) -> None:
        self._write(
            "INSERT INTO traffic VALUES (?, ?, ?) ON CONFLICT (study) DO UPDATE"
            " SET sent = sent + excluded.sent, received = received + excluded.received",
            (study, sent, received),
        )

    def traffic(self, study: StudyId) -> tuple[int, int] | None:
        """The bytes of updates and models that were sent and received, as of the last round."""
        query = "SELECT sent, received FROM traffic WHERE study = ?"
        found: tuple[int, int] | None = self._db.execute(query, (study,)).fetchone()
        return found

    def history(self, study: StudyId, last: int | None = None) -> list[dict[str, Any]]:
        """The rounds that this site has finished: all, or those among the `last` so many."""
        rows = self._db.execute(
            "SELECT round, model_id, seconds, nullif(train_seconds, 0) FROM history"
            " WHERE study = ? AND model_id IS NOT NULL ORDER BY round",
            (study,),
        ).fetchall()
        columns = "round", "model_id", "seconds", "train_seconds"
        return [
            dict(zip(columns, row, strict=True))
            for row in rows
            if last is None or row[0] > rows[-1][0] - last
        ]

    def seconds(self, study: StudyId) -> list[float]:
        """How long each round took that this site timed."""
        query = "SELECT seconds FROM history WHERE study = ? AND seconds ORDER BY round"
        return [seconds for (seconds,) in self._db.execute(query, (study,))]
