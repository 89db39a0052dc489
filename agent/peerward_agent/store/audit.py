"""The audit trail: entries that are only ever added, each hashed together with all before it."""

import json
import math
import secrets
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import starmap

from peerward_protocol.values import digest

RESTORED = "restored"
_IS_RESTORE = f'{{"time": "{"?" * 25}", "event": "{RESTORED}"*'
_COLUMNS = "number, CAST(entry AS BLOB), CAST(hash AS BLOB)"


@dataclass(frozen=True)
class Entry:
    number: int
    text: bytes
    hash: bytes

    @property
    def id(self) -> str:
        return digest(self.text)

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
        return starmap(Entry, self._db.execute(f"SELECT {_COLUMNS} FROM audit ORDER BY number"))

    def newest_first(self, after: int, before: int | None) -> Iterator[Entry]:
        query = f"SELECT {_COLUMNS} FROM audit WHERE number > ? AND number < ? ORDER BY 1 DESC"
        bounds = after, math.inf if before is None else before
        return starmap(Entry, self._db.execute(query, bounds))

    def restores(self) -> list[Entry]:
        """The entries that `peerward restore` wrote, each straight after its backup's last."""
        query = f"SELECT {_COLUMNS} FROM audit WHERE entry GLOB ? ORDER BY number"
        return [Entry(*row) for row in self._db.execute(query, (_IS_RESTORE,))]

    @cached_property
    def last_restore(self) -> str | None:
        """Its id. No restore happens under a running site."""
        return next((entry.id for entry in reversed(self.restores())), None)


def _link(previous: bytes, text: bytes) -> bytes:
    return digest(previous + text).encode()
