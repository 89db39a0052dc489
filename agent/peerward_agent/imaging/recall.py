"""The last result for each request, good for as long as nothing that it looked at has changed."""

import hashlib
import json
from pathlib import Path

from peerward_agent.imaging.disk import Disk, write_whole
from peerward_agent.imaging.source import Findings


class Recall:
    def __init__(self, pixel_file: Path, request: str) -> None:
        self._pixels = pixel_file
        self._path = pixel_file.with_name("results") / f"{_digest(request.encode())}.json"
        self._cases = ""

    @property
    def cases(self) -> Path:
        """Named by content, so that two processes cannot mix their results."""
        return self._path.with_name(f"{self._path.stem}-{self._cases}.cases")

    @property
    def sheet(self) -> Path:
        return self.cases.with_suffix(".png")

    def findings(self) -> Findings | None:
        try:
            saved = json.loads(self._path.read_bytes())
            pixels = self._pixels.stat()
        except FileNotFoundError:
            return None
        self._cases = saved["cases"]
        inode, size = saved["pixels"]
        intact = pixels.st_ino == inode and pixels.st_size >= size and self.cases.exists()
        if intact and Disk(saved["stamps"], saved["listings"]).unchanged():
            return Findings.model_validate(saved["findings"])
        return None

    def keep(self, cases: bytes, findings: Findings, disk: Disk | None) -> None:
        """With no `disk`, the result is stored but never recalled."""
        old, self._cases = (self.cases, self.sheet), _digest(cases)
        write_whole(self.cases, cases)
        if disk:
            # A new version of Peerward may find something else in the same files.
            for code in Path(__file__).parent.rglob("*.py"):
                disk.stamp(str(code))
            pixels = self._pixels.stat()
            saved = {
                "cases": self._cases,
                "findings": findings.model_dump(),
                "pixels": [pixels.st_ino, pixels.st_size],
                "stamps": disk.stamps,
                "listings": disk.listings,
            }
            write_whole(self._path, json.dumps(saved).encode())
        for path in old if self.cases not in old else ():
            path.unlink(missing_ok=True)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:20]
