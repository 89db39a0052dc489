"""A site is its signing key. Its link key is derived from the same secret."""

import hmac
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from peerward_protocol.errors import PeerError
from peerward_protocol.values import CurveKey, SiteId


def derive(secret: bytes, purpose: str) -> bytes:
    info = f"peerward {purpose}".encode()
    return HKDF(hashes.SHA256(), length=32, salt=None, info=info).derive(secret)


@dataclass(frozen=True)
class CurveKeys:
    public: CurveKey
    secret: bytes = field(repr=False)

    @classmethod
    def derive(cls, secret: bytes, purpose: str) -> "CurveKeys":
        key = X25519PrivateKey.from_private_bytes(derive(secret, purpose))
        return cls(key.public_key().public_bytes_raw().hex(), key.private_bytes_raw())

    def agree(self, other: CurveKey, purpose: str) -> bytes:
        """A key that only this pair and the other can work out."""
        theirs = X25519PublicKey.from_public_bytes(bytes.fromhex(other))
        return derive(X25519PrivateKey.from_private_bytes(self.secret).exchange(theirs), purpose)


class Identity:
    def __init__(self, secret: bytes) -> None:
        self._signing = Ed25519PrivateKey.from_private_bytes(derive(secret, "signing"))
        self.site: SiteId = self._signing.public_key().public_bytes_raw().hex()
        self.curve = CurveKeys.derive(secret, "link")
        self._fingerprinting = derive(secret, "fingerprint")
        self._aggregating = derive(secret, "secure aggregation")

    def secret_for(self, purpose: str) -> bytes:
        return derive(self._aggregating, purpose)

    def fingerprint(self, data: bytes) -> str:
        """Keyed, or a peer could use it to confirm a guess at the data."""
        return hmac.digest(self._fingerprinting, data, "sha256").hex()

    def sign(self, data: bytes) -> bytes:
        return self._signing.sign(data)


def verify(site: SiteId, signature: bytes, data: bytes) -> None:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(site)).verify(signature, data)
    except (InvalidSignature, ValueError) as error:
        raise PeerError("a record's signature is wrong") from error
