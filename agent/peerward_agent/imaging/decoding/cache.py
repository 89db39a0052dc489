"""Headers and pixels that were read before. Several processes may use one cache at once."""

import json
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.header import Header

_ROWS = "rows"


class Prepared(NamedTuple):
    """One original, decoded."""

    content: str
    header: Header
    digests: list[str]
    """Of each slice's pixels. Empty for a blank slice."""
    is_ct: bool
    lungs_missed: bool
    damaged_slices: int
    row: int = -1

    @classmethod
    def restore(cls, saved: list[Any]) -> Self:
        saved[1] = Header(*saved[1])
        return cls(*saved)


class Index:
    """JSON values by key."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._database = sqlite3.connect(path, timeout=120, isolation_level=None)
        self._database.execute(
            "CREATE TABLE IF NOT EXISTS known (key TEXT PRIMARY KEY, value TEXT) WITHOUT ROWID"
        )

    def close(self) -> None:
        self._database.close()

    def get(self, key: str) -> Any:
        rows = self._database.execute("SELECT value FROM known WHERE key = ?", [key]).fetchall()
        return json.loads(rows[0][0]) if rows else None

    def put(self, values: Iterable[tuple[str, Any]]) -> None:
        rows = ((key, json.dumps(value)) for key, value in values)
        self._database.executemany("REPLACE INTO known VALUES (?, ?)", rows)

    def clear(self) -> None:
        self._database.execute("DELETE FROM known")

    @contextmanager
    def transaction(self, *, writing: bool) -> Iterator[None]:
        self._database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
        with self._database:
            yield


class PixelCache:
    """One file of squares that only grows, and an index to it by content and by file stamps."""

    def __init__(self, cache: Path, rendering: Rendering) -> None:
        self.path = pixel_file(cache, rendering)
        self.index = Index(self.path.with_name("index.sqlite"))
        self._square = rendering.size**2

    def repair(self) -> None:
        """Forget pixels that someone has deleted."""
        with self.index.transaction(writing=True):
            self.path.touch(0o600)
            if self.path.stat().st_size < (self.index.get(_ROWS) or 0) * self._square:
                self.index.clear()

    def get(self, key: str) -> Prepared | None:
        saved = self.index.get(key)
        return Prepared.restore(saved) if saved else None

    def add(self, batch: Iterable[tuple[str, Prepared, bytes]]) -> list[Prepared]:
        """Pixels reach the disk before the index names them, so a crash loses only this batch."""
        added = []
        with self.index.transaction(writing=True), self.path.open("r+b") as stream:
            row = self.index.get(_ROWS) or 0
            stream.seek(row * self._square)
            for key, prepared, pixels in batch:
                known = self.get(prepared.content)
                if known is None:
                    known = prepared._replace(row=row)
                    stream.write(pixels)
                    row += len(pixels) // self._square
                self.index.put([(key, known), (known.content, known)])
                added.append(known)
            stream.flush()
            os.fsync(stream.fileno())
            self.index.put([(_ROWS, row)])
        return added


def pixel_file(cache: Path, rendering: Rendering) -> Path:
    return cache / rendering.name / "pixels.u8"
