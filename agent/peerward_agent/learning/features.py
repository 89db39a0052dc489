"""The features of cases. A frozen backbone's are computed once, and kept beside the images."""

import math
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Self

import numpy as np
import torch

from peerward_agent.imaging.cases import Cases
from peerward_agent.learning import batches
from peerward_agent.learning.hardware import Hardware
from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress
from peerward_protocol.errors import PeerwardError

STORE_EVERY = 1.0


class Features:
    """`values` has a row for each case, which is good where `ready`."""

    def __init__(self, network: Network, cases: Cases, hardware: Hardware) -> None:
        self._network, self.cases, self._hardware = network, cases, hardware
        self.values = np.empty((len(cases), network.width), np.float32)
        self.ready = np.zeros(len(cases), np.bool)
        for cache, indices in self._caches(range(len(cases))):
            with _opened(cache) as database:
                for index in indices:
                    query = "SELECT row FROM features WHERE id = ?"
                    for (row,) in database.execute(query, [cases[index].id]):
                        self.values[index], self.ready[index] = np.frombuffer(row, "<f4"), True

    def compute(self, thrift: int = 1) -> Iterator[int]:
        """Make the rest ready, saying after each pass how many are.

        In random order, as a table may be sorted by class, and time may run out halfway.
        """
        missing = np.random.default_rng(0).permutation(np.flatnonzero(~self.ready))
        if not len(missing):
            return
        self._network.module.eval()
        size = self._hardware.batch_size(self.cases.image_size)
        unstored: list[int] = []
        stored_at = time.monotonic()
        try:
            for batch in np.array_split(missing, math.ceil(len(missing) / size)):
                for part in batches.passes(self.cases, batch, thrift):
                    images, slices = batches.load(self.cases, part, self._hardware.device)
                    with self._hardware.inference():
                        self.values[part] = self._network.features(images, slices).cpu().numpy()
                    self.ready[part] = True
                    unstored += part.tolist()
                    if time.monotonic() > stored_at + STORE_EVERY:
                        self._store(unstored)
                        unstored, stored_at = [], time.monotonic()
                    yield int(self.ready.sum())
        finally:
            self._store(unstored)

    def complete(
        self, progress: Progress, thrift: int = 1, step: str = "Computing features"
    ) -> Self:
        """In ever smaller passes, if the GPU runs out of memory."""
        while not self.ready.all():
            try:
                for done in self.compute(thrift):
                    progress(step, done, len(self.cases))
            except torch.OutOfMemoryError:
                if (thrift := 2 * thrift) > self._hardware.batch_size(self.cases.image_size):
                    raise
        return self

    def _store(self, done: list[int]) -> None:
        for cache, indices in self._caches(done):
            rows = [(self.cases[i].id, self.values[i].astype("<f4").tobytes()) for i in indices]
            with _opened(cache) as database:
                database.executemany("REPLACE INTO features VALUES (?, ?)", rows)

    def _caches(self, indices: Iterable[int]) -> Iterator[tuple[Path, list[int]]]:
        """In the images' own folder: it stands for their settings, and is purged as a whole."""
        if not self._network.frozen:
            return
        bits = torch.finfo(self._hardware.precision).bits
        name = f"features-{self._network.fingerprint[:20]}-{bits}.sqlite"
        places = defaultdict(list)
        for index in indices:
            places[self.cases[index].pixel_file].append(index)
        for pixels, held in places.items():
            self.cases.pixels(held[:1])  # says so if the folder was purged
            yield Path(pixels).with_name(name), held


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    """In a transaction."""
    try:
        path.touch(0o600)
        with closing(sqlite3.connect(path, timeout=120)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS features (id TEXT PRIMARY KEY, row BLOB)")
            yield database
    except sqlite3.OperationalError as error:
        raise PeerwardError(f"Cannot write to {path}: {error}.") from error
    except sqlite3.DatabaseError as error:
        raise PeerwardError(f"{path} is damaged. Delete it, and it will be made again.") from error
