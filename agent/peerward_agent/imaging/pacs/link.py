"""What DIMSE and DICOMweb both offer, and the ways in which either fails."""

import logging
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from peerward_agent.imaging import limits
from peerward_agent.imaging.disk import Unreadable, check_bytes
from peerward_protocol.errors import PeerwardError

if TYPE_CHECKING:
    from pydicom import Dataset

Level = Literal["STUDY", "SERIES", "IMAGE"]
Match = dict[str, str]
"""One answer to a query, by DICOM keyword."""

STUDY, SERIES, INSTANCE = "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID"
UID_OF: dict[Level, str] = {"STUDY": STUDY, "SERIES": SERIES, "IMAGE": INSTANCE}
CONNECT_SECONDS = 15
ANSWER_SECONDS = 300
"""An old exam may have to come from tape."""
MOST_MATCHES = 20_000
"""An archive that ignores a key answers with all that it has. Here we cap the answer ourselves."""
_UID = re.compile(r"[0-9A-Za-z][0-9A-Za-z.-]{0,63}")
_LIBRARIES = "pydicom", "pynetdicom", "dicomweb_client", "highdicom", "urllib3"


class Refused(PeerwardError):
    """The PACS says no, and will do so until someone changes its settings or ours."""


class Unreachable(Exception):
    """The PACS is down or busy, whatever is asked of it."""


class Failed(Exception):
    """One request went wrong, and may go well another time."""


class Target(NamedTuple):
    """An exam, one of its series, or one image. Over DIMSE, also exams joined by backslashes."""

    study: str
    series: str = ""
    instance: str = ""

    @property
    def level(self) -> Level:
        return "IMAGE" if self.instance else "SERIES" if self.series else "STUDY"

    @property
    def keys(self) -> Match:
        return {keyword: uid for keyword, uid in zip(UID_OF.values(), self, strict=True) if uid}

    @property
    def member(self) -> str:
        return "/".join(filter(None, self))


class Answer(NamedTuple):
    matches: list[Match]
    capped: bool = False
    """Whether the PACS said that there are more. Many stop short without a word."""


class Delivery:
    """The files of one request. They are only ever in memory, so a crash leaves none behind."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.files: dict[Target, bytes] = {}
        self.fault: Unreadable | None = None
        self.received = 0
        """Copies count, as they do for the PACS."""
        self._size = 0

    def wants(self, image: Target) -> bool:
        return all(map(is_uid, image)) and all(
            not asked or got in asked.split("\\")
            for asked, got in zip(self.target, image, strict=True)
        )

    def take(self, image: Target, data: bytes) -> bool:
        self._size += len(data)
        self.received += 1
        try:
            check_bytes(len(data))
            check_exam_bytes(self._size)
        except Unreadable as error:
            self.fault = error
            return False
        self.files[image] = data
        return True


class Link(Protocol):
    """One connection, which opens when it is needed, and again after a fault."""

    def echo(self) -> None: ...
    def find(self, level: Level, match: Mapping[str, str], wanted: Sequence[str]) -> Answer: ...
    def fetch(self, target: Target) -> dict[Target, bytes]: ...
    def check_retrieval(self) -> None: ...
    def store(self, dataset: "Dataset") -> None: ...
    def close(self) -> None: ...
    def interrupt(self) -> None:
        """From another thread: end the request that is under way."""


def is_uid(text: str) -> bool:
    """Looser than the standard, as archives are. It is never a pattern, a list or a path."""
    return bool(_UID.fullmatch(text))


def check_exam_bytes(size: int) -> None:
    if size > limits.EXAM_BYTES:
        raise Unreadable(
            f"the exam is too large: the limit is {limits.EXAM_BYTES // limits.MB:,} MB; name"
            " one of its series in the table"
        )


def silence_libraries() -> None:
    """Their logs and warnings quote queries, headers and addresses, and so name patients."""
    for name in _LIBRARIES:
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [logging.NullHandler()], False
        logger.setLevel(logging.CRITICAL + 1)
        warnings.filterwarnings("ignore", module=name)
