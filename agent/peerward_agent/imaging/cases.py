"""What ingest leaves and everything else reads: cases, with their pixels in the cache."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Literal, Self, overload

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging.disk import IN_PACS, FileRef, in_pacs
from peerward_agent.imaging.names import loose_id
from peerward_agent.places import pacs_folder
from peerward_protocol.errors import PeerwardError

FORMAT = 1
MASKED = -1
Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")


@dataclass(frozen=True, slots=True)
class Case:
    id: str
    """From the files' content, so the same in any folder and under any cache."""
    patient: str
    """Where nothing names the patient, a stand-in of the case's own."""
    labels: tuple[int, ...]
    """For each class of the study: 1, 0 or MASKED."""
    split: Split
    image: str
    """The name that a person knows it by."""
    files: tuple[FileRef, ...]
    """The original."""
    slice_index: int | None
    """Which slice of the original, if the case is only one of them."""
    pixel_file: str
    row: int
    slices: int
    columns: dict[str, str] = field(default_factory=dict, hash=False)
    digest: str = ""
    """Of its first slice's pixels, unless that is blank."""


def digest_of(pixels: NDArray[np.uint8]) -> str:
    return hashlib.sha256(pixels.data).hexdigest()[:24]


class Cases(Sequence[Case]):
    def __init__(self, cases: Iterable[Case], classes: Sequence[str], image_size: int) -> None:
        self._cases = tuple(cases)
        self.classes = tuple(classes)
        self.image_size = image_size
        self._maps: dict[str, NDArray[np.uint8]] = {}

    def __len__(self) -> int:
        return len(self._cases)

    def __iter__(self) -> Iterator[Case]:
        return iter(self._cases)

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Case | Self:
        return self._with(self._cases[index]) if isinstance(index, slice) else self._cases[index]

    def _with(self, cases: Iterable[Case]) -> Self:
        return type(self)(cases, self.classes, self.image_size)

    def part(self, split: Split) -> Self:
        return self._with(case for case in self if case.split == split)

    def select(self, indices: Iterable[int]) -> Self:
        return self._with(self._cases[index] for index in indices)

    def without_patients(self, ids: Iterable[str]) -> Self:
        """Ids are taken as typed: letter case, stray spaces and leading zeros do not count."""
        withdrawn = {loose_id(patient) for patient in ids}
        return self._with(case for case in self if loose_id(case.patient) not in withdrawn)

    @classmethod
    def join(cls, parts: Sequence["Cases"]) -> Self:
        if len({(part.classes, part.image_size) for part in parts}) != 1:
            raise ValueError("only cases of one study can be joined")
        return cls((case for part in parts for case in part), parts[0].classes, parts[0].image_size)

    @property
    def targets(self) -> NDArray[np.float32]:
        """[cases, classes], with NaN where a finding is masked from the loss."""
        targets = np.array([case.labels for case in self], np.float32)
        targets[targets == MASKED] = np.nan
        return targets.reshape(len(self), len(self.classes))

    def pixels(self, indices: Iterable[int]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """The slices of these cases, one after another, and how many each case has."""
        cases = [self._cases[index] for index in indices]
        stacks = [self._map(case)[case.row : case.row + case.slices] for case in cases]
        nothing = np.empty((0, self.image_size, self.image_size), np.uint8)
        return np.concatenate([nothing, *stacks]), np.array([c.slices for c in cases], np.int64)

    def _map(self, case: Case) -> NDArray[np.uint8]:
        """A cache that was deleted and has grown again holds other images in the same rows."""
        known, end = self._maps.get(case.pixel_file), case.row + case.slices
        if known is None or len(known) < end:
            path, size = Path(case.pixel_file), self.image_size
            rows = path.stat().st_size // size**2 if path.exists() else 0
            if rows >= end:
                known = np.asarray(np.memmap(path, np.uint8, "r", shape=(rows, size, size)))
                self._maps[case.pixel_file] = known
        if known is None or len(known) < end or case.digest not in ("", digest_of(known[case.row])):
            folder = Path(case.pixel_file).parent
            raise PeerwardError(
                f"The prepared images in {folder} were deleted. Give the data again."
            )
        return known

    def to_bytes(self) -> bytes:
        # The slices of a series all name the same few hundred files.
        originals: dict[tuple[FileRef, ...], int] = {}
        pixel_files: dict[str, int] = {}
        rows = [
            (
                *(case.id, case.patient, case.labels, case.split, case.image),
                originals.setdefault(case.files, len(originals)),
                case.slice_index,
                pixel_files.setdefault(case.pixel_file, len(pixel_files)),
                *(case.row, case.slices, case.columns, case.digest),
            )
            for case in self
        ]
        saved = {
            "format": FORMAT,
            "classes": self.classes,
            "image_size": self.image_size,
            "originals": list(originals),
            "pixel_files": list(pixel_files),
            "cases": rows,
        }
        return json.dumps(saved, separators=(",", ":")).encode()

    @classmethod
    def load(cls, path: Path) -> Self:
        saved = json.loads(path.read_bytes())
        if saved["format"] != FORMAT:
            raise PeerwardError(f"{path} was written by another version of Peerward.")
        originals = [tuple(FileRef(*file) for file in files) for files in saved["originals"]]
        pixel_files = saved["pixel_files"]
        if (home := _home_of(path, pixel_files)) is not None:
            pixel_files = [str(_in_cache(home, file)) for file in pixel_files]
            originals = [tuple(_in_home(home, file) for file in files) for files in originals]
        cases = []
        for row in saved["cases"]:
            row[2], row[5], row[7] = tuple(row[2]), originals[row[5]], pixel_files[row[7]]
            cases.append(Case(*row))
        return cls(cases, saved["classes"], saved["image_size"])


def _home_of(path: Path, pixel_files: Sequence[str]) -> Path | None:
    """The home folder of a study's cases, if it has been moved or copied with their pixels."""
    studies = path.absolute().parent.parent
    here = {old: _in_cache(studies.parent, old) for old in pixel_files}
    moved = any(str(new) != old for old, new in here.items())
    at_home = studies.name == "studies" and all(file.exists() for file in here.values())
    return studies.parent if moved and at_home else None


def _in_cache(home: Path, pixel_file: str) -> Path:
    """Read as a Windows path, since those take both kinds of separator."""
    return home.joinpath("cache", *PureWindowsPath(pixel_file).parts[-2:])


def _in_home(home: Path, file: FileRef) -> FileRef:
    if not in_pacs(file):
        return file
    return file._replace(path=f"{IN_PACS}{pacs_folder(home) / PureWindowsPath(file.path).name}")
