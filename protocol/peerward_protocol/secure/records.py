"""What sites sign in a round of secure aggregation, besides their updates."""

from typing import Annotated, Literal

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from pydantic import AfterValidator, Field, StringConstraints

from peerward_protocol.plan import MAX_SITES
from peerward_protocol.values import BlobId, Count, Hex32, RecordId, SiteId, StudyId, Value

_ANY_KEY = X25519PrivateKey.from_private_bytes(bytes(32))


def _usable(key: str) -> str:
    """A point of low order raises `ValueError`: here, and not in the middle of a round."""
    _ANY_KEY.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(key)))
    return key


PublicKey = Annotated[Hex32, AfterValidator(_usable)]
RecordIds = Annotated[tuple[RecordId, ...], Field(max_length=MAX_SITES, fail_fast=True)]
Share = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
SealedShare = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{96}$")]
"""Half a hash of a share, by which anyone can check it; then the share, encrypted."""


class Dealing(Value):
    """A secret in Shamir shares: one for each of the plan's sites that trains, in its order."""

    nonce: Hex32
    shares: tuple[SealedShare | None, ...] = Field(max_length=MAX_SITES, fail_fast=True)


class Footing(Value):
    """What all the updates of one sum have in common."""

    base: BlobId
    threshold: Count = Field(ge=3)
    """The fewest updates in the sum, and the shares that give a secret back."""
    samples: int = Field(ge=1, lt=2**63)
    """All that the sites approved with. Weights are shares of it, so add up to one at most."""


class Offer(Value):
    """Before training: the key from which the author's pairwise masks of this round come."""

    kind: Literal["offer"] = "offer"
    study: StudyId
    round: Count = Field(ge=1)
    footing: Footing
    key: PublicKey
    dealing: Dealing


class Masking(Value):
    """Part of an update: how its delta is masked."""

    partners: RecordIds
    """The offers that it has a pairwise mask with, and the author's own."""
    dealing: Dealing
    """Of the seed of its own mask, which no other update has."""


class Survivors(Value):
    """The one set of updates that the author agrees to unmask in this round."""

    kind: Literal["survivors"] = "survivors"
    study: StudyId
    round: Count = Field(ge=1)
    updates: RecordIds


class Shares(Value):
    """The author's shares of the survivors' own masks, and of their other partners' keys."""

    kind: Literal["shares"] = "shares"
    study: StudyId
    round: Count = Field(ge=1)
    base: BlobId
    sites: tuple[SiteId, ...] = Field(max_length=MAX_SITES, fail_fast=True)
    """Whose updates the sum holds. With the base, it binds the author with no other record."""
    shares: dict[RecordId, Share] = Field(max_length=2 * MAX_SITES)
    """By the update or the offer that dealt each."""


class Void(Value):
    """A vote to end the round without a sum."""

    kind: Literal["void"] = "void"
    study: StudyId
    round: Count = Field(ge=1)
    garbage: bool = False
    """The sum is of no use. Otherwise, the author has released no share of it."""


Step = Offer | Survivors | Shares | Void
