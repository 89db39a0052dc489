"""The mix: a function of a set of updates alone, the same to the bit on every machine.

    reference + sum of c_k * ((base_k - reference) + delta_k)

It uses only float32 additions and multiplications of single elements, in a fixed order. Those
are exact to IEEE 754 everywhere, which BLAS and GPUs are not, except on whole numbers.
"""

from dataclasses import dataclass

import numpy as np

from peerward_protocol import rules
from peerward_protocol.deltas import FLOAT, Vector
from peerward_protocol.measures import Read, Reader
from peerward_protocol.plan import Plan
from peerward_protocol.values import BlobId, SiteId, digest


@dataclass(frozen=True)
class Mixture:
    model: Vector
    clipped: frozenset[SiteId]


def model_id(model: Vector) -> BlobId:
    """The hash of the raw tensors in name order, which is also the name of the model's blob."""
    return digest(model.astype(FLOAT, copy=False).data)


def mix(plan: Plan, updates: rules.Updates, read: Read) -> Mixture:
    """Raises `BadUpdateError` for an update that is unusable."""
    reader, exchange = Reader(plan.layout, read), plan.settings.exchange
    shares = rules.coefficients(exchange, sorted(updates, key=lambda u: u.author), reader)
    reference = rules.reference(shares)
    total = np.zeros(plan.layout.size, dtype=np.float32)
    for update, share in shares.items():
        reader.change(update, reference).add_to(total, share)
    total += reader.base(reference)
    if exchange.wary:
        total[reader.buffers] = _median_statistics(updates, reader)
    return Mixture(total, frozenset(update.author for update in updates if update not in shares))


def _median_statistics(updates: rules.Updates, reader: Reader) -> Vector:
    """Value by value: a nudge too small to show in any distance can turn a variance negative.

    Of all the updates, since only among all of them are the honest sure to be a majority.
    """
    rows = np.stack([reader.statistics(update, reader.delta(update)) for update in updates])
    rows += 0  # a sort may put -0 and 0 either way round
    rows.sort(axis=0)
    middle: Vector = (rows[(len(rows) - 1) // 2] + rows[len(rows) // 2]) / 2
    return middle
