"""The privacy ledger's tables: whose data each study has had, and at what price."""

import json
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager

from peerward_agent.attack import Attack
from peerward_protocol.noise import Price
from peerward_protocol.values import StudyId

SCHEMA = """
CREATE TABLE cohorts (patient TEXT, study TEXT, PRIMARY KEY (patient, study)) WITHOUT ROWID;
CREATE TABLE entered (study TEXT PRIMARY KEY);
CREATE TABLE prices (
    study TEXT, patients INTEGER, price TEXT NOT NULL, PRIMARY KEY (study, patients)
);
CREATE TABLE closed (study TEXT, cause TEXT, PRIMARY KEY (study, cause)) WITHOUT ROWID;
CREATE TABLE attacks (
    study TEXT, round INTEGER, attack TEXT NOT NULL, PRIMARY KEY (study, round)
) WITHOUT ROWID;
"""


class Spending:
    """A patient is a keyed hash of their id, since the ledger outlives `study purge`."""

    def __init__(
        self, db: sqlite3.Connection, transaction: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._db, self._transaction = db, transaction

    def enter(self, study: StudyId, patients: Iterable[str]) -> None:
        """Patients are only ever added: withdrawing one gives back nothing that was spent."""
        with self._transaction():
            self._db.execute("INSERT OR IGNORE INTO entered VALUES (?)", (study,))
            rows = ((patient, study) for patient in patients)
            self._db.executemany("INSERT OR IGNORE INTO cohorts VALUES (?, ?)", rows)

    def entered(self) -> set[StudyId]:
        return {study for (study,) in self._db.execute("SELECT study FROM entered")}

    def histories(self, among: Collection[str] | None = None) -> Counter[frozenset[StudyId]]:
        """How many patients, of all or of these, have been in each set of studies."""
        where = "" if among is None else "WHERE patient IN (SELECT value FROM json_each(?))"
        rows = self._db.execute(
            "SELECT studies, count(*) FROM"
            f" (SELECT group_concat(study) AS studies FROM cohorts {where} GROUP BY patient)"
            " GROUP BY studies",
            () if among is None else (json.dumps(list(among)),),
        )
        found: Counter[frozenset[StudyId]] = Counter()
        for studies, count in rows:
            found[frozenset(studies.split(","))] += count
        return found

    def price(self, study: StudyId, patients: int) -> Price | None:
        query = "SELECT price FROM prices WHERE study = ? AND patients = ?"
        found = self._db.execute(query, (study, patients)).fetchone()
        return Price.model_validate_json(found[0]) if found else None

    def set_price(self, study: StudyId, patients: int, price: Price) -> None:
        self._write("prices", study, patients, price.model_dump_json())

    def close(self, study: StudyId, cause: StudyId) -> None:
        """The study was closed with all its updates here: for that amendment, or itself if left."""
        self._write("closed", study, cause)

    def closed(self, study: StudyId, cause: StudyId) -> bool:
        query = "SELECT 1 FROM closed WHERE study = ? AND cause = ?"
        return bool(self._db.execute(query, (study, cause)).fetchone())

    def note_attack(self, study: StudyId, number: int, attack: Attack) -> None:
        self._write("attacks", study, number, attack.model_dump_json())

    def attacks(self, study: StudyId) -> dict[int, Attack]:
        """By the round whose model was attacked."""
        query = "SELECT round, attack FROM attacks WHERE study = ? ORDER BY round"
        return {n: Attack.model_validate_json(a) for n, a in self._db.execute(query, (study,))}

    def _write(self, table: str, *values: object) -> None:
        with self._transaction():
            self._db.execute(
                f"REPLACE INTO {table} VALUES ({', '.join('?' * len(values))})", values
            )
