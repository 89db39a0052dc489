"""The mix: a function of a set of updates alone, the same to the bit on every machine.

    reference + sum of c_k * ((base_k - reference) + delta_k)

It uses only float32 additions and multiplications of single elements, in a fixed order. Those
are exact to IEEE 754 everywhere, which BLAS and GPUs are not.
"""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from peerward_protocol import codecs
from peerward_protocol.codecs import FLOAT, Vector
from peerward_protocol.errors import PeerError
from peerward_protocol.plan import Plan
from peerward_protocol.records import Record, Update
from peerward_protocol.values import BlobId, RecordId, SiteId, digest

Updates = Sequence[Record[Update]]
_BLOCK = 1 << 16


class BadUpdateError(PeerError):
    def __init__(self, update: RecordId, reason: str) -> None:
        super().__init__(reason)
        self.update = update


def weigh_by_samples(updates: Updates) -> dict[SiteId, float]:
    """Give every training case the same say, whichever hospital holds it."""
    total = sum(update.body.samples for update in updates)
    return {update.author: update.body.samples / total for update in updates}


def weigh_equally(updates: Updates) -> dict[SiteId, float]:
    """Give every hospital the same say, however large."""
    return {update.author: 1 / len(updates) for update in updates}


RULES = {"weighted-mean": weigh_by_samples, "mean": weigh_equally}


def model_id(model: Vector) -> BlobId:
    """The hash of the raw tensors in name order, which is also the name of the model's blob."""
    return digest(model.astype(FLOAT, copy=False).data)


def mix(plan: Plan, updates: Updates, read: Callable[[BlobId], bytes | memoryview]) -> Vector:
    """One update at a time, so that memory does not grow with the number of sites."""
    coefficients = RULES[plan.settings.exchange.rule](updates)
    votes = Counter(update.body.base for update in updates)
    reference_id = min(votes, key=lambda base: (-votes[base], base))
    total = np.zeros(plan.layout.size, dtype=np.float32)

    def base_of(update: Record[Update]) -> Vector:
        data = read(update.body.base)
        if len(data) != total.nbytes or not np.isfinite(np.frombuffer(data, FLOAT)).all():
            raise BadUpdateError(update.id, "an update's base is not a model of this study")
        return np.frombuffer(data, FLOAT)

    ordered = sorted(updates, key=lambda update: update.author)
    reference = base_of(next(update for update in ordered if update.body.base == reference_id))
    for update in ordered:
        try:
            delta = codecs.decode(plan.layout, read(update.body.delta.id))
        except PeerError as error:
            raise BadUpdateError(update.id, str(error)) from error
        coefficient = np.float32(coefficients[update.author])
        change, positions = delta.values, delta.positions
        if update.body.base != reference_id:
            change, positions = base_of(update) - reference, None
            change[slice(None) if delta.positions is None else delta.positions] += delta.values
        if positions is not None:
            total[positions] += coefficient * change
            continue
        for start in range(0, len(total), _BLOCK):  # blocks stay in the processor's cache
            total[start : start + _BLOCK] += coefficient * change[start : start + _BLOCK]
    total += reference
    return total
