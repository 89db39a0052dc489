"""Everything that crosses a link."""

from typing import Annotated, Literal

from pydantic import Field, StrictBytes

from peerward_protocol import wire
from peerward_protocol.errors import PeerError
from peerward_protocol.plan import MAX_SITES
from peerward_protocol.values import BlobId, Count, Hex32, SiteId, StudyId, Value

VERSION = 1
"""The first byte of every message, in every version."""
OTHER_VERSION = "it speaks version"
CHUNK = 1 << 20

Scope = Annotated[str, Field(max_length=80)]
Raws = Annotated[tuple[StrictBytes, ...], Field(fail_fast=True)]


class Ping(Value):
    """Sent every few seconds. Whatever else was lost, these lead to its repair."""

    kind: Literal["ping"] = "ping"
    boot: Hex32
    stamp: Count
    """Milliseconds since the sender's boot."""
    echo: Count
    """The receiver's latest stamp that the sender has seen: it has had all that came before."""
    digests: dict[Scope, Count]
    yours: dict[Scope, Count] = Field(default_factory=dict)
    """The same, of the receiver's own records alone, which no third site can sway."""
    unlinked: tuple[SiteId, ...] = Field(max_length=MAX_SITES, fail_fast=True)
    """The sites that the sender has no link to: pass on to it what they say."""
    presence: Raws


class Summary(Value):
    """The sender's digest of each bucket of a scope. The answer is the buckets that differ."""

    kind: Literal["summary"] = "summary"
    scope: Scope
    buckets: tuple[tuple[Count, Count], ...] = Field(fail_fast=True)
    since: Count = 0
    older: Count = 0
    """The digest of all the buckets between 0 and `since`, which are not listed."""


class Records(Value):
    kind: Literal["records"] = "records"
    records: Raws
    more: Scope | None = None
    """With the end of an answer: more of this scope differs. Ask again, listing every bucket."""


class _AboutBlob(Value):
    study: StudyId
    blob: BlobId
    offset: Count


class Lack(_AboutBlob):
    kind: Literal["lack"] = "lack"


class Want(_AboutBlob):
    kind: Literal["want"] = "want"

    @property
    def lack(self) -> Lack:
        return Lack(study=self.study, blob=self.blob, offset=self.offset)


class Chunk(_AboutBlob):
    kind: Literal["chunk"] = "chunk"
    data: StrictBytes = Field(max_length=CHUNK, repr=False)


class Join(Value):
    kind: Literal["join"] = "join"
    card: StrictBytes
    application: StrictBytes


class Welcome(Value):
    kind: Literal["welcome"] = "welcome"
    records: Raws


class Refusal(Value):
    """A closed list, so that the joiner prints its own words and not a stranger's."""

    kind: Literal["refusal"] = "refusal"
    reason: Literal["used", "expired", "name-taken"]


Message = Ping | Summary | Records | Want | Lack | Chunk | Join | Welcome | Refusal
_AnyMessage = Annotated[Message, Field(discriminator="kind")]


def encode(message: Message) -> bytes:
    return bytes([VERSION]) + wire.pack(message.model_dump())


def decode(data: bytes) -> Message:
    if data and data[0] != VERSION:
        older = "it" if data[0] < VERSION else "this site"
        raise PeerError(
            f"{OTHER_VERSION} {data[0]} of the protocol and this site version {VERSION},"
            f" so {older} must upgrade Peerward"
        )
    message: Message = wire.unpack(_AnyMessage, data[1:])
    return message
