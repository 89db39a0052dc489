"""One study's large files, each named by its hash. A name appears only once its file is whole."""

import hashlib
import mmap
from contextlib import suppress
from pathlib import Path

from peerward_agent.files import move_into_place, replacing
from peerward_protocol.messages import CHUNK
from peerward_protocol.values import BlobId, digest


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def path(self, blob: BlobId) -> Path:
        return self._folder / blob

    def residual(self, delta: BlobId) -> Path:
        """What compression left out of one of this site's deltas. It is never served."""
        return self._folder / f"{delta}.residual"

    def held(self) -> set[BlobId]:
        return {path.name for path in self._folder.iterdir() if "." not in path.name}

    def partial(self) -> dict[BlobId, int]:
        return {path.stem: path.stat().st_size for path in self._folder.glob("*.part")}

    def read(self, blob: BlobId) -> memoryview:
        with self.path(blob).open("rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def read_chunk(self, blob: BlobId, offset: int) -> bytes:
        return bytes(self.read(blob)[offset : offset + CHUNK])

    def put(self, data: memoryview) -> BlobId:
        blob = digest(data)
        with replacing(self.path(blob)) as path:
            path.write_bytes(data)
        return blob

    def write_chunk(self, blob: BlobId, offset: int, data: bytes) -> None:
        with self._part(blob).open("ab") as file:
            file.truncate(offset)
            file.write(data)

    def seal(self, blob: BlobId) -> bool:
        """Give a fetched blob its name, if its hash is right. Otherwise delete it."""
        part = self._part(blob)
        with suppress(FileNotFoundError):  # pruned meanwhile
            with part.open("rb") as file:
                whole = hashlib.file_digest(file, "sha256").hexdigest() == blob
            if whole:
                move_into_place(part, self.path(blob))
                return True
            part.unlink()
        return False

    def prune(self, keep: frozenset[BlobId]) -> None:
        for path in self._folder.iterdir():
            if path.stem not in keep:
                with suppress(PermissionError):  # open, on Windows: the next round removes it
                    path.unlink(missing_ok=True)

    def _part(self, blob: BlobId) -> Path:
        return self._folder / f"{blob}.part"
