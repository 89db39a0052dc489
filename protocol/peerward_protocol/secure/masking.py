"""Deltas as masked 64-bit words, and a sum of those as a model. Slow: not for the event loop.

A word is a value times its site's weight, in steps of `STEP`. The weights add up to one at most
and no value is beyond `LARGEST`, so a sum stays within 2**62 and a rounding for each site. One
more word holds the sum of the others, and a mask that is left on cannot get past it.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import accumulate

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from peerward_protocol import codecs
from peerward_protocol.deltas import FLOAT, Vector
from peerward_protocol.effects import Mask, Unmask
from peerward_protocol.errors import PeerError, PeerwardError
from peerward_protocol.identity import CurveKeys, Identity, derive
from peerward_protocol.measures import Read, square
from peerward_protocol.plan import Plan, Tensor
from peerward_protocol.records import Record
from peerward_protocol.secure import sharing
from peerward_protocol.secure.records import Footing, Masking, Offer

Words = NDArray[np.uint64]
WORD = np.dtype("<u8")
STEP = 2.0**-38
LARGEST = 2.0**24
BLOCK = 1 << 14
"""So many words, and as many of a mask, stay in the processor's cache."""

LONGEST_STRIDE = 10
"""In learning rates: further than a step of Adam takes a weight."""
LEAST_REACH = 0.1
ROUNDING = 1e-6


class GarbageError(PeerError):
    """The sum is of no use, and it cannot be told whose fault that is."""


class _Masks:
    """Streams of AES in counter mode, each from a key and with a sign, to go on words in turn."""

    def __init__(self, keys: Iterable[tuple[bytes, bool]]) -> None:
        self._streams = [
            (Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor(), plus)
            for key, plus in keys
        ]
        self._zeros, self._drawn = memoryview(bytes(8 * BLOCK)), bytearray(8 * BLOCK + 16)

    def apply(self, words: Words) -> Words:
        drawn = np.frombuffer(self._drawn, WORD, len(words))
        for stream, plus in self._streams:
            stream.update_into(self._zeros[: words.nbytes], self._drawn)
            (np.add if plus else np.subtract)(words, drawn, out=words)
        return words


def mask(
    identity: Identity, plan: Plan, order: Mask, data: bytes | memoryview, seed: bytes, nonce: str
) -> tuple[Masking, Iterator[memoryview]]:
    """Gives the masked delta in pieces. `seed` and `nonce` are random, and never used again."""
    own = order.partners[identity.site]
    footing, delta = own.body.footing, _checked(plan, own.body.footing, data)
    keys = sharing.mask_keys(sharing.mask_secret(identity, own.body.dealing.nonce))
    pairs = [_pair(keys, own, other) for other in order.partners.values() if other != own]
    masks = _Masks([(derive(seed, "own mask"), True), *pairs])
    scale = _weight(plan, footing, order.samples) / STEP

    def pieces() -> Iterator[memoryview]:
        check = np.zeros(1, WORD)
        for start in range(0, len(delta), BLOCK):
            scaled = np.multiply(delta[start : start + BLOCK], scale, dtype=np.float64)
            words = np.rint(scaled, out=scaled).astype("<i8").view(WORD)
            check += words.sum(keepdims=True)
            yield masks.apply(words).data
        yield masks.apply(check).data

    origin = sharing.Origin(identity.site, order.study, order.round, "seed")
    dealing = sharing.deal(identity, origin, seed, footing.threshold, order.holders, nonce)
    partners = tuple(sorted(offer.id for offer in order.partners.values()))
    return Masking(partners=partners, dealing=dealing), pieces()


def unmask(plan: Plan, order: Unmask, read: Read) -> Vector:
    """The next model: whole numbers, then single IEEE operations, so the same on every machine."""
    chosen, layout = order.chosen, plan.layout
    blobs, base = [read(u.body.delta.id) for u in chosen.updates], read(chosen.footing.base)
    if any(len(blob) != layout.masked_bytes for blob in blobs) or len(base) != layout.dense_bytes:
        raise GarbageError("an update is not of the model's size")
    first, *others = (np.frombuffer(blob, WORD) for blob in blobs)
    masks = _Masks(_left_on(order))

    def total(start: int, end: int) -> Words:
        words = first[start:end].copy()
        for other in others:
            words += other[start:end]
        return masks.apply(words)

    weights = math.fsum(_weight(plan, chosen.footing, u.body.samples) for u in chosen.updates)
    mean, check = np.empty(layout.size, FLOAT), np.zeros(1, WORD)
    for start in range(0, layout.size, BLOCK):
        words = total(start, min(start + BLOCK, layout.size))
        check += words.sum(keepdims=True)
        mean[start : start + BLOCK] = words.view("<i8") * (STEP / weights)
    if check != total(layout.size, layout.size + 1):
        raise GarbageError("the masks do not cancel")
    if _outsized(plan, chosen.footing, mean, slack=2):
        raise GarbageError("the sum is larger than training can make it")
    before = np.frombuffer(base, FLOAT)
    mean += before
    for tensor, span in _spans(plan):
        variances = tensor.buffer and tensor.name.endswith("running_var")
        if variances and ((mean[span] < -ROUNDING) & (before[span] >= 0)).any():
            raise GarbageError("the sum makes a variance negative")
    return mean


def _checked(plan: Plan, footing: Footing, data: bytes | memoryview) -> Vector:
    """Nobody else can look at this site's delta, so it applies the sum's own test to it."""
    try:
        delta = codecs.decode(plan.layout, data)
    except PeerError as error:
        raise PeerwardError(f"This site's own update cannot be sent: {error}.") from error
    if delta.positions is not None:
        raise PeerwardError("This site's own update cannot be sent: it is not whole.")
    if _outsized(plan, footing, delta.values, slack=1):
        raise PeerwardError(
            "Training changed the model far more than it should, so the update is not sent. Check"
            " this site's images, or propose a study with a lower training.learning_rate."
        )
    return delta.values


def _outsized(plan: Plan, footing: Footing, delta: Vector, slack: float) -> bool:
    """Both limits are convex: a mean is within them if all its parts are, but for rounding."""
    if max(-float(delta.min()), float(delta.max())) > slack * LARGEST:
        return True
    training = plan.settings.training
    if plan.settings.privacy.private:  # noise has its own scale, and sample counts are withheld
        return False
    steps = training.local_epochs * math.ceil(footing.samples / training.batch_size)
    reach = LONGEST_STRIDE * training.learning_rate * steps / (1 - training.outer_momentum)
    learned = [delta[span] for tensor, span in _spans(plan) if not tensor.buffer]
    most = (slack * max(reach, LEAST_REACH)) ** 2 * sum(map(len, learned))
    return math.fsum(map(square, learned)) > most


def _left_on(order: Unmask) -> Iterator[tuple[bytes, bool]]:
    """What takes off each survivor's own mask, and those that it has with sites that dropped."""
    secrets = {secret: sharing.combine(points) for secret, points in order.points.items()}
    for update in order.chosen.updates:
        yield derive(secrets[update.id], "own mask"), False
        partners = order.chosen.partners[update.author]
        for offer in partners.values():
            if offer.id in secrets:
                yield _pair(sharing.mask_keys(secrets[offer.id]), offer, partners[update.author])


def _pair(keys: CurveKeys, own: Record[Offer], other: Record[Offer]) -> tuple[bytes, bool]:
    """Both sites get the same key, and opposite signs."""
    low, high = sorted([own.id, other.id])
    return keys.agree(other.body.key, f"pairwise mask {low} {high}"), own.id == low


def _weight(plan: Plan, footing: Footing, samples: int) -> float:
    equal = plan.settings.exchange.rule == "mean"
    return 1 / len(plan.sites) if equal else samples / footing.samples


def _spans(plan: Plan) -> Iterator[tuple[Tensor, slice]]:
    tensors = plan.layout.tensors
    for tensor, end in zip(tensors, accumulate(each.size for each in tensors), strict=True):
        yield tensor, slice(end - tensor.size, end)
