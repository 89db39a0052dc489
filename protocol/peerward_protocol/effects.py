"""Everything that a site can want done. Effects run in order, so storing precedes sending."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from peerward_protocol.best_round import Best
from peerward_protocol.messages import Message, Refusal, Want, Welcome
from peerward_protocol.records import Body, Derivation, Record, Update
from peerward_protocol.secure.records import Footing
from peerward_protocol.secure.sharing import Holders, Points
from peerward_protocol.secure.tally import Partners, Sum
from peerward_protocol.study import Fault
from peerward_protocol.values import BlobId, CurveKey, RecordId, SiteId, StudyId, Value

Outcome = Literal["mixed", "clipped", "late", "abstained", "void"] | Fault


class Position(Value):
    """How far a site is in a study. After the last round, `base` is the result."""

    round: int
    base: BlobId
    derivation: Derivation = ()
    skipped: int = 0
    best: Best | None = None


@dataclass(frozen=True)
class StoreRecord:
    record: Record[Body]


@dataclass(frozen=True)
class StoreInvitation:
    key: CurveKey
    expires: int


@dataclass(frozen=True)
class StorePosition:
    study: StudyId
    position: Position
    outcomes: dict[SiteId, Outcome]
    """What became of each site's part in the round just ended, if the site was drawn."""


@dataclass(frozen=True)
class Send:
    peer: SiteId
    message: Message


@dataclass(frozen=True)
class Answer:
    """To whoever presented the invitation."""

    key: CurveKey
    message: Welcome | Refusal


@dataclass(frozen=True)
class SendChunk:
    peer: SiteId
    want: Want


@dataclass(frozen=True)
class StoreChunk:
    """The last one is followed by `BlobStored` or `BlobSpoilt`."""

    study: StudyId
    blob: BlobId
    offset: int
    data: bytes
    last: bool


@dataclass(frozen=True)
class Prune:
    """Delete the study's other blobs, and their residuals."""

    study: StudyId
    keep: frozenset[BlobId]


@dataclass(frozen=True)
class Train:
    """Followed by `Trained` or `TrainingFailed`. `residual` names the delta that left it."""

    study: StudyId
    round: int
    base: BlobId
    residual: BlobId | None


@dataclass(frozen=True)
class FinishTraining:
    """Time is up: the training under way ends early, and is published as it is."""

    study: StudyId


@dataclass(frozen=True)
class StopTraining:
    study: StudyId


@dataclass(frozen=True)
class Mix:
    """Followed by `Mixed` or `MixFailed`."""

    study: StudyId
    updates: tuple[Record[Update], ...]


@dataclass(frozen=True)
class MakeOffer:
    """With fresh randomness. Followed by `Offered`."""

    study: StudyId
    round: int
    footing: Footing
    holders: Holders


@dataclass(frozen=True)
class Mask:
    """With fresh randomness. Followed by `Masked` or `TrainingFailed`."""

    study: StudyId
    round: int
    unmasked: BlobId
    samples: int
    partners: Partners
    holders: Holders


@dataclass(frozen=True)
class Unmask:
    """Followed by `Mixed` or `MixFailed`."""

    study: StudyId
    chosen: Sum
    points: Mapping[RecordId, Points]


@dataclass(frozen=True)
class Complain:
    peer: SiteId
    reason: str


Effect = (
    StoreRecord
    | StoreInvitation
    | StorePosition
    | Send
    | Answer
    | SendChunk
    | StoreChunk
    | Prune
    | Train
    | FinishTraining
    | StopTraining
    | Mix
    | MakeOffer
    | Mask
    | Unmask
    | Complain
)
Emit = Callable[[Effect], None]
