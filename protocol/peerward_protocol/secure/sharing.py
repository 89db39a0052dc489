"""The secrets behind the masks: made, dealt out in sealed shares, and put together again."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from Crypto.Protocol.SecretSharing import Shamir
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from peerward_protocol.identity import CurveKeys, Identity
from peerward_protocol.secure.records import Dealing, Footing, Offer
from peerward_protocol.values import CurveKey, SiteId, StudyId

SECRET_BYTES = 16
_CHECK = 32
_ONCE = bytes(12)
"""Each key seals one share, so the cipher's own nonce can be fixed."""

Holders = Sequence[CurveKey | None]
"""The sealing key of each of the plan's sites that is to get a share."""
Points = Sequence[tuple[int, str]]
"""Shares, each with its holder's place in the plan."""


@dataclass(frozen=True)
class Origin:
    """Whose secret a dealing holds, and which. A holder takes it from the signed record."""

    dealer: SiteId
    study: StudyId
    round: int
    kind: Literal["offer", "seed"]


def sealing_keys(identity: Identity, study: StudyId) -> CurveKeys:
    return CurveKeys.derive(identity.secret_for(study), "sealing")


def mask_secret(identity: Identity, nonce: str) -> bytes:
    """Behind an offer's key. It follows from the offer, so a restart needs only the record."""
    return identity.secret_for(f"offer {nonce}")[:SECRET_BYTES]


def mask_keys(secret: bytes) -> CurveKeys:
    return CurveKeys.derive(secret, "mask")


def make_offer(
    identity: Identity, study: StudyId, number: int, footing: Footing, holders: Holders, nonce: str
) -> Offer:
    secret = mask_secret(identity, nonce)
    origin = Origin(identity.site, study, number, "offer")
    dealing = deal(identity, origin, secret, footing.threshold, holders, nonce)
    key = mask_keys(secret).public
    return Offer(study=study, round=number, footing=footing, key=key, dealing=dealing)


def deal(
    dealer: Identity, origin: Origin, secret: bytes, threshold: int, holders: Holders, nonce: str
) -> Dealing:
    """`nonce` is random, and never used again."""
    sealed: list[str | None] = []
    keys, shares = sealing_keys(dealer, origin.study), Shamir.split(threshold, len(holders), secret)
    for place, (holder, (_, share)) in enumerate(zip(holders, shares, strict=True)):
        if holder is None:
            sealed.append(None)
        else:
            cipher = _cipher(keys, holder, origin, place, nonce)
            sealed.append(_check_of(share.hex()) + cipher.encrypt(_ONCE, share, None).hex())
    return Dealing(nonce=nonce, shares=tuple(sealed))


def unseal(
    holder: CurveKeys, place: int, dealer: CurveKey, origin: Origin, dealing: Dealing
) -> str | None:
    """None if it was sealed for any other origin or place, so a copied dealing stays shut."""
    cipher = _cipher(holder, dealer, origin, place, dealing.nonce)
    sealed = bytes.fromhex((dealing.shares[place] or "")[_CHECK:])
    try:
        return cipher.decrypt(_ONCE, sealed, None).hex()
    except InvalidTag:
        return None


def is_dealt(dealing: Dealing, place: int, share: str) -> bool:
    return (dealing.shares[place] or "").startswith(_check_of(share))


def combine(points: Points) -> bytes:
    return Shamir.combine([(place + 1, bytes.fromhex(share)) for place, share in points])


def _cipher(
    own: CurveKeys, other: CurveKey, origin: Origin, place: int, nonce: str
) -> ChaCha20Poly1305:
    """A sealing key names nobody, as any site can claim any. A place in a study names one site."""
    secret = f"{origin.study} {origin.round} {origin.kind} {origin.dealer}"
    return ChaCha20Poly1305(own.agree(other, f"share {secret} {place} {nonce}"))


def _check_of(share: str) -> str:
    return hashlib.sha256(share.encode()).hexdigest()[:_CHECK]
