"""Records: the small, signed, immutable things that sites say."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import AfterValidator, Field

from peerward_protocol import wire
from peerward_protocol.addresses import Addresses
from peerward_protocol.aggregates import FinalSummary, ValidationSummary
from peerward_protocol.errors import PeerError
from peerward_protocol.identity import Identity, verify
from peerward_protocol.plan import Blob, Plan
from peerward_protocol.secure.records import (
    Masking,
    Offer,
    PublicKey,
    RecordIds,
    Shares,
    Step,
    Survivors,
)
from peerward_protocol.values import (
    BlobId,
    Count,
    CurveKey,
    Hex32,
    Name,
    RecordId,
    SiteId,
    StudyId,
    Value,
    digest,
)

MAX_RECORD = 1 << 20
SMALL_RECORD = 1 << 14
_CONTEXT = b"peerward record 1\n"


@lru_cache(maxsize=64)
def _shared(ids: tuple[RecordId, ...]) -> tuple[RecordId, ...]:
    """All the updates of a round name the same, so one copy in memory serves them."""
    return ids


Derivation = Annotated[RecordIds, AfterValidator(_shared)]
"""The updates whose mix is a model. The plan's rule gives their coefficients."""


class Card(Value):
    """A site's word on itself. Its highest serial counts."""

    kind: Literal["card"] = "card"
    name: Name
    curve: CurveKey
    addresses: Addresses
    serial: Count


class Admission(Value):
    """The author vouches for a site. An inviter and a joiner each sign one for the other."""

    kind: Literal["admission"] = "admission"
    site: SiteId
    invitation: CurveKey


class Application(Value):
    """Shows that whoever uses an invitation also holds the key that it wants admitted."""

    kind: Literal["application"] = "application"
    invitation: CurveKey


class Terms(Value):
    """What an operator puts on record with an approval."""

    by: Name | None = None
    ethics: Name | None = None
    until: int | None = Field(default=None, ge=86_400, lt=32_503_680_000)
    """When the site stops sending, in seconds since 1970 on its own clock."""


class Approval(Value):
    kind: Literal["approval"] = "approval"
    study: StudyId
    samples: Count
    """Zero for a site that only tests the result, or only passes updates on."""
    fingerprint: Hex32 | None
    """Of the approved cases and labels, if any, under a key that only the author has."""
    terms: Terms = Field(default_factory=Terms)
    key: PublicKey | None = None
    """Under secure aggregation, what the author's shares are sealed with."""


class Decline(Value):
    """For good. After an approval, it means that the site has left."""

    kind: Literal["decline"] = "decline"
    study: StudyId


class Update(Value):
    kind: Literal["update"] = "update"
    study: StudyId
    round: Count = Field(ge=1)
    base: BlobId
    derivation: Derivation
    delta: Blob
    samples: Count = Field(ge=1)
    loss: float | None
    """None where it is withheld."""
    seconds: float = Field(ge=0, le=1e9)
    """How long the training took."""
    validation: ValidationSummary | None = None
    """Of the base, which is the last round's model."""
    masking: Masking | None = None


class Abstention(Value):
    """Instead of an update. It counts towards the quorum."""

    kind: Literal["abstention"] = "abstention"
    study: StudyId
    round: Count = Field(ge=1)
    validation: ValidationSummary | None = None


class Final(Value):
    """The model that the author holds to be the result. A late update brings a higher serial."""

    kind: Literal["final"] = "final"
    study: StudyId
    model: BlobId
    derivation: Derivation
    serial: Count
    closed: bool = False
    """The author has stopped waiting for absent sites."""


class Scores(Value):
    """The result of a study, on the author's own patients."""

    kind: Literal["scores"] = "scores"
    study: StudyId
    model: BlobId
    validation: ValidationSummary | None
    summary: FinalSummary


class AuditHead(Value):
    """The hash of the author's audit trail so far, for the study's sites to keep."""

    kind: Literal["audit-head"] = "audit-head"
    study: StudyId
    entries: Count = Field(ge=1)
    head: Hex32
    restore: Hex32 | None = None
    """The trail's entry for its latest restore, which cannot excuse the loss of this head."""


class Presence(Value):
    """A sign of life in a study. Passed on, but never stored."""

    kind: Literal["presence"] = "presence"
    study: StudyId
    boot: Hex32
    beat: Count
    skipped: Count
    """The last round that the author passed over without an update."""
    stalled: bool


_OfStudy = Approval | Decline | AuditHead | Update | Abstention | Final | Scores | Presence
Body = Card | Admission | Application | Plan | _OfStudy | Step
Publish = Callable[[Update | Abstention | Final | Step, int], None]
"""Takes a body, and how many patients it rests on."""
_AnyBody = Annotated[Body, Field(discriminator="kind")]
B_co = TypeVar("B_co", bound=Body, covariant=True)
B = TypeVar("B", bound=Body)


@dataclass(frozen=True)
class Record(Generic[B_co]):
    id: RecordId
    author: SiteId = field(compare=False)
    body: B_co = field(compare=False)
    raw: bytes = field(compare=False, repr=False)
    """The author's key, the signature, then the body as msgpack."""


def sign(identity: Identity, body: B) -> Record[B]:
    key, payload = bytes.fromhex(identity.site), wire.pack(body.model_dump(mode="json"))
    raw = key + identity.sign(_CONTEXT + payload) + payload
    return Record(id_of(raw), identity.site, body, raw)


def id_of(raw: bytes) -> RecordId:
    return digest(raw[:32] + raw[96:])


def read_stored(raw: bytes) -> Record[Body]:
    """A record whose signature this site checked before it stored it."""
    return Record(id_of(raw), raw[:32].hex(), wire.unpack(_AnyBody, raw[96:]), raw)


def read_received(raw: bytes) -> Record[Body]:
    """A peer's record, checked. Small ones are cached: several peers may pass on the same one."""
    if len(raw) > MAX_RECORD:
        raise PeerError("a record is too large")
    return _read_checked(raw) if len(raw) <= SMALL_RECORD else _read_checked.__wrapped__(raw)


@lru_cache(maxsize=1024)
def _read_checked(raw: bytes) -> Record[Body]:
    verify(raw[:32].hex(), raw[32:96], _CONTEXT + raw[96:])
    record = read_stored(raw)
    large = Plan | Update | Final | Scores | Offer | Survivors | Shares
    if len(raw) > SMALL_RECORD and not isinstance(record.body, large):
        raise PeerError("a record is too large")
    return record
