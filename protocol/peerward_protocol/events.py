"""Everything that can happen to a site."""

import math
from dataclasses import dataclass

from peerward_protocol.aggregates import ValidationSummary
from peerward_protocol.effects import Mask
from peerward_protocol.messages import Join, Welcome
from peerward_protocol.plan import Blob, Plan
from peerward_protocol.records import Approval, AuditHead, Card, Decline, Scores
from peerward_protocol.secure.records import Masking, Offer
from peerward_protocol.values import BlobId, CurveKey, RecordId, SiteId, StudyId


@dataclass(frozen=True)
class Tick:
    """At least once a second. Only invitations and end dates use the wall clock."""

    monotonic: float
    wall: float


@dataclass(frozen=True)
class Linked:
    peer: SiteId


@dataclass(frozen=True)
class Unlinked:
    peer: SiteId


@dataclass(frozen=True)
class Received:
    peer: SiteId
    data: bytes


@dataclass(frozen=True)
class Invited:
    """The operator made an invitation."""

    key: CurveKey
    expires: int


@dataclass(frozen=True)
class Applied:
    """Someone presents an invitation of this site."""

    key: CurveKey
    join: Join


@dataclass(frozen=True)
class Welcomed:
    """Another site took this one's application."""

    inviter: SiteId
    key: CurveKey
    welcome: Welcome


@dataclass(frozen=True)
class Decided:
    """The operator wants this signed. `patients` is how many it rests on."""

    body: Card | Plan | Approval | Decline | AuditHead | Scores
    patients: int = 0


@dataclass(frozen=True)
class Restricted:
    """All that the operator has paused, removed or capped. None of it is told to any peer."""

    paused: frozenset[StudyId]
    removed: frozenset[SiteId]
    bytes_a_second: float = math.inf


@dataclass(frozen=True)
class DiskChanged:
    """While it takes no writes, the site is absent from all its studies."""

    writable: bool


@dataclass(frozen=True)
class BlobStored:
    study: StudyId
    blob: BlobId


@dataclass(frozen=True)
class BlobSpoilt:
    """A blob, just fetched or held before, is gone or did not match its hash and was deleted."""

    study: StudyId
    blob: BlobId


@dataclass(frozen=True)
class Trained:
    """The delta and its residual are on disk: under secure aggregation, apart from the blobs."""

    study: StudyId
    round: int
    delta: Blob | None
    """None to abstain: the privacy budget is spent, or it had to improve scores and did not."""
    samples: int
    patients: int
    loss: float | None
    seconds: float
    validation: ValidationSummary | None = None


@dataclass(frozen=True)
class TrainingFailed:
    study: StudyId
    round: int
    reason: str | None
    """None if a blob was spoilt: there is then no need to rest before the next try."""


@dataclass(frozen=True)
class Offered:
    study: StudyId
    offer: Offer


@dataclass(frozen=True)
class Masked:
    """The masked delta is on disk, with the residual, and the unmasked one is gone."""

    study: StudyId
    order: Mask
    delta: Blob
    masking: Masking


@dataclass(frozen=True)
class Mixed:
    """The model is on disk."""

    study: StudyId
    model: BlobId
    clipped: frozenset[SiteId]


@dataclass(frozen=True)
class MixFailed:
    """`update` is the one to blame, if it was not this site's own trouble."""

    study: StudyId
    reason: str | None
    """None if a blob was spoilt."""
    update: RecordId | None = None
    garbage: bool = False
    """A sum of masked updates is of no use, and the masks hide whose fault that is."""


Event = (
    Tick
    | Linked
    | Unlinked
    | Received
    | Invited
    | Applied
    | Welcomed
    | Decided
    | Restricted
    | DiskChanged
    | BlobStored
    | BlobSpoilt
    | Trained
    | TrainingFailed
    | Offered
    | Masked
    | Mixed
    | MixFailed
)
