"""The audit trail: entries that are only ever added, each hashed together with all before it."""

import json
import secrets
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from peerward_protocol.values import digest


@dataclass(frozen=True)
class Entry:
    number: int
    text: bytes
    hash: bytes

    def follows(self, previous: bytes) -> bool:
        return self.hash == _link(previous, self.text)


class AuditTrail:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def head(self) -> tuple[int, str]:
        last = "SELECT number, hash FROM audit ORDER BY number DESC LIMIT 1"
        number, head = self._db.execute(last).fetchone() or (0, "")
        return number, str(head)

    def append(self, event: dict[str, object]) -> None:
        """The salt keeps a peer who holds two heads from testing guesses at what lies between."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        text = json.dumps({"time": time, **event, "salt": secrets.token_hex(16)})
        number, head = self.head()
        link = _link(head.encode(), text.encode()).decode()
        self._db.execute("INSERT INTO audit VALUES (?, ?, ?)", (number + 1, text, link))

    def entries(self) -> Iterator[Entry]:
        """As bytes, since an edit may have left anything there."""
        columns = "number, CAST(entry AS BLOB), CAST(hash AS BLOB)"
        for row in self._db.execute(f"SELECT {columns} FROM audit ORDER BY number"):
            yield Entry(*row)


def _link(previous: bytes, text: bytes) -> bytes:
    return digest(previous + text).encode()
