"""Headers and pixels for many files: from the cache where it has them, else from the decoders."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from peerward_agent.imaging.decoding.cache import Index, PixelCache, Prepared
from peerward_agent.imaging.decoding.decode import decode
from peerward_agent.imaging.decoding.decoders import Decoders
from peerward_agent.imaging.decoding.rendering import VERSION, Rendering
from peerward_agent.imaging.disk import Disk, FileRef, Unreadable
from peerward_agent.imaging.formats.original import scan
from peerward_agent.imaging.header import Header
from peerward_agent.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")
_SECONDS_A_BATCH = 1.0
_ITEMS_A_BATCH = 1000
_SECONDS_A_REPORT = 0.1


class Reader:
    def __init__(
        self, cache: Path, rendering: Rendering, decoders: Decoders, disk: Disk, progress: Progress
    ) -> None:
        self.rendering, self.disk = rendering, disk
        self.repeatable = True
        """False once a file has failed for a cause that may pass."""
        self.cache, self.decoders, self.progress = cache, decoders, progress
        self.known_headers: dict[FileRef, Header | Unreadable] = {}
        self.known_pixels: dict[tuple[FileRef, ...], Prepared | Unreadable] = {}
        """Of originals that were decoded as they came from a PACS."""

    def headers(self, files: Sequence[FileRef]) -> dict[FileRef, Header | Unreadable]:
        found = self.known_headers
        keys = {file: self._key([file]) for file in files if file not in found}
        if keys:
            with closing(Index(self.cache / f"headers-{VERSION}.sqlite")) as index:
                with index.transaction(writing=False):
                    found |= {f: Header(*saved) for f in keys if (saved := index.get(keys[f]))}
                for batch in self._run("Reading headers", scan, list(keys), found):
                    with index.transaction(writing=True):
                        index.put((keys[file], header) for file, header in batch)
                    found.update(batch)
        return {file: found[file] for file in files}

    def pixels(
        self, originals: Sequence[tuple[FileRef, ...]]
    ) -> dict[tuple[FileRef, ...], Prepared | Unreadable]:
        found = {
            files: self.known_pixels[files] for files in originals if files in self.known_pixels
        }
        keys = {files: self._key(files) for files in originals if files not in found}
        cache = PixelCache(self.cache, self.rendering)
        with closing(cache.index):
            cache.repair()
            with cache.index.transaction(writing=False):
                found |= {files: known for files in keys if (known := cache.get(keys[files]))}
            work = partial(decode, self.cache, self.rendering)
            for batch in self._run("Reading images", work, list(keys), found):
                added = cache.add((keys[files], *decoded) for files, decoded in batch)
                found.update(zip((files for files, _ in batch), added, strict=True))
        return found

    def _key(self, files: Sequence[FileRef]) -> str:
        stamps = [(*file, self.disk.stamp(file.path)) for file in files]
        return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:40]

    def _run(
        self,
        step: str,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        found: "dict[Item, Header | Unreadable] | dict[Item, Prepared | Unreadable]",
    ) -> Iterator[list[tuple[Item, Result]]]:
        """Results for the items not yet found, in batches to store. Failures go into `found`."""
        new = [item for item in items if item not in found]
        if not new:
            return
        done = len(items) - len(new)
        self.progress(step, done, len(items))
        batch: list[tuple[Item, Result]] = []
        began = told = time.monotonic()
        for index, result in self.decoders.map(work, new):
            done += 1
            if isinstance(result, Unreadable):
                found[new[index]] = result
                self.repeatable &= result.lasting
            else:
                batch.append((new[index], result))
            now = time.monotonic()
            if now > began + _SECONDS_A_BATCH or len(batch) == _ITEMS_A_BATCH:
                yield batch
                batch, began = [], now
            if now > told + _SECONDS_A_REPORT:
                self.progress(step, done, len(items))
                told = now
        yield batch
        self.progress(step, done, len(items))
