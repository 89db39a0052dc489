"""One study's large files, each named by its hash. A name appears only once its file is whole."""

import hashlib
import mmap
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from peerward_agent.files import move_into_place, replacing
from peerward_protocol.messages import CHUNK
from peerward_protocol.plan import Blob
from peerward_protocol.values import BlobId, digest


class SpoiltError(OSError):
    def __init__(self, blob: BlobId) -> None:
        super().__init__("A stored file was damaged. It is being fetched or rebuilt")
        self.blob = blob


class Blobs:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._sound: dict[BlobId, tuple[int, int]] = {}
        folder.mkdir(parents=True, exist_ok=True)

    def path(self, blob: BlobId) -> Path:
        return self._folder / blob

    def residual(self, delta: BlobId) -> Path:
        """What compression left out of one of this site's deltas. It is never served."""
        return self._folder / f"{delta}.residual"

    def unmasked(self, delta: BlobId) -> Path:
        """One of this site's deltas, until secure aggregation masks it. It is never served."""
        return self._folder / f"{delta}.unmasked"

    def held(self) -> set[BlobId]:
        return {path.name for path in self._folder.iterdir() if "." not in path.name}

    def partial(self) -> dict[BlobId, int]:
        return {path.stem: path.stat().st_size for path in self._folder.glob("*.part")}

    def read(self, blob: BlobId) -> memoryview:
        """Slow the first time after a start or a change to the file, which is then hashed."""
        path = self.path(blob)
        with suppress(FileNotFoundError):
            if self._sound.get(blob) == _stamp(path) or _hash(path) == blob:
                self._sound[blob] = _stamp(path)
                if not self._sound[blob][0]:  # an empty file cannot be mapped
                    return memoryview(b"")
                with path.open("rb") as file:
                    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            path.unlink()
        raise SpoiltError(blob)

    def read_chunk(self, blob: BlobId, offset: int) -> bytes:
        return bytes(self.read(blob)[offset : offset + CHUNK])

    def put(self, data: memoryview) -> BlobId:
        blob = digest(data)
        with replacing(self.path(blob)) as path:
            path.write_bytes(data)
        self._sound[blob] = _stamp(self.path(blob))
        return blob

    def put_pieces(self, pieces: Iterable[memoryview]) -> Blob:
        """Like `put`, for a blob that need never be whole in memory."""
        hashed, draft = hashlib.sha256(), self._folder / f".{secrets.token_hex(6)}.draft"
        try:
            with draft.open("wb") as file:
                for piece in pieces:
                    hashed.update(piece)
                    file.write(piece)
            move_into_place(draft, self.path(blob := hashed.hexdigest()))
        finally:
            draft.unlink(missing_ok=True)
        self._sound[blob] = _stamp(self.path(blob))
        return Blob(id=blob, size=self._sound[blob][0])

    def write_chunk(self, blob: BlobId, offset: int, data: bytes) -> None:
        with self._part(blob).open("ab") as file:
            file.truncate(offset)
            file.write(data)

    def seal(self, blob: BlobId) -> bool:
        """Give a fetched blob its name, if its hash is right. Otherwise delete it."""
        part = self._part(blob)
        with suppress(FileNotFoundError):  # pruned meanwhile
            if _hash(part) == blob:
                move_into_place(part, self.path(blob))
                self._sound[blob] = _stamp(self.path(blob))
                return True
            part.unlink()
        return False

    def prune(self, keep: frozenset[BlobId]) -> None:
        for path in self._folder.iterdir():
            if path.stem not in keep:
                self._sound.pop(path.name, None)
                with suppress(PermissionError):  # open, on Windows: the next round removes it
                    path.unlink(missing_ok=True)

    def reuse_residual(self, needed: Path | None, target: Path) -> None:
        """Move the outdated ones there. To overwrite a file is much quicker than to make one."""
        for path in self._folder.glob("*.residual"):
            if path != needed:
                path.replace(target)

    def delete_residuals(self) -> None:
        for path in *self._folder.glob("*.residual"), *self._folder.glob("*.unmasked"):
            path.unlink()

    def _part(self, blob: BlobId) -> Path:
        return self._folder / f"{blob}.part"


def _hash(path: Path) -> BlobId:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_size, stat.st_mtime_ns
