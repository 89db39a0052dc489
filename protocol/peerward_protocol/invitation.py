"""Invitations: a code for one use, and the inviter's answer to whoever presents it."""

import base64
import re
import zlib
from collections.abc import Mapping
from typing import Annotated, cast

from pydantic import Field, StrictBytes

from peerward_protocol import wire
from peerward_protocol.addresses import Addresses
from peerward_protocol.errors import InputError, PeerError
from peerward_protocol.identity import CurveKeys, Identity
from peerward_protocol.messages import Join, Refusal
from peerward_protocol.records import Application, Card, Record, read_received, sign
from peerward_protocol.roster import Roster
from peerward_protocol.values import Count, CurveKey, SiteId, Value

SECRET_BYTES = 20
_PREFIX = "pw1"
_Key = Annotated[StrictBytes, Field(min_length=32, max_length=32)]


class Invitation(Value):
    inviter: SiteId
    curve: CurveKey
    addresses: Addresses
    secret: StrictBytes = Field(repr=False)
    expires: Count
    """In seconds since 1970, on the inviter's clock."""

    @property
    def keys(self) -> CurveKeys:
        """What the joiner dials with. The inviter keeps only the public half."""
        return CurveKeys.derive(self.secret, "invitation")

    @property
    def code(self) -> str:
        """Letters and digits only, so that a double click selects it and mail leaves it be."""
        keys = bytes.fromhex(self.inviter), bytes.fromhex(self.curve)
        packed = wire.pack([*keys, self.addresses, self.secret, self.expires])
        text = base64.b32encode(packed + _checksum(packed)).decode()
        return _PREFIX + text.rstrip("=").lower()

    @classmethod
    def from_code(cls, code: str) -> "Invitation":
        text = "".join(code.split()).lower()
        if re.match(r"pw[2-9]", text):
            raise InputError("This invitation is from a newer Peerward. Upgrade it here.")
        text = text.removeprefix(_PREFIX)
        try:
            data = base64.b32decode(text + "=" * (-len(text) % 8), casefold=True)
            if _checksum(data[:-4]) != data[-4:]:
                raise ValueError("wrong checksum")
            fields = wire.unpack(tuple[_Key, _Key, Addresses, StrictBytes, Count], data[:-4])
        except (ValueError, PeerError) as error:
            raise InputError(
                f'This is not a whole invitation code. Copy all of it: it starts with "{_PREFIX}".'
            ) from error
        inviter, curve, addresses, secret, expires = fields
        return cls(
            inviter=inviter.hex(),
            curve=curve.hex(),
            addresses=addresses,
            secret=secret,
            expires=expires,
        )

    def apply(self, identity: Identity, card: Record[Card]) -> Join:
        application = sign(identity, Application(invitation=self.keys.public))
        return Join(card=card.raw, application=application.raw)


def judge(
    key: CurveKey, join: Join, expiries: Mapping[CurveKey, int], roster: Roster, wall_time: float
) -> Record[Card] | Refusal:
    """The card to admit, or why not. The site that used an invitation may ask again."""
    card, application = read_received(join.card), read_received(join.application)
    if (
        not isinstance(card.body, Card)
        or application.author != card.author
        or application.body != Application(invitation=key)
    ):
        raise PeerError("an application to join is not the applicant's own")
    if wall_time >= expiries.get(key, 0):
        return Refusal(reason="expired")
    if roster.admitted_by.get(key, card.author) != card.author or card.author in roster.removed:
        return Refusal(reason="used")
    if roster.named(card.body.name) - {card.author}:
        return Refusal(reason="name-taken")
    return cast(Record[Card], card)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
