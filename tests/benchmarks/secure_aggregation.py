"""What secure aggregation costs: bytes in the simulator, and processor time for one large model.

python -m tests.benchmarks.secure_aggregation [--sites 4 19] [--values 11200000]
"""

import argparse
import time
from collections import Counter

import numpy as np

from peerward_protocol import messages
from peerward_protocol.plan import Layout, Tensor
from peerward_protocol.secure import masking
from tests.protocol.masked_round import MaskedRound
from tests.protocol.simulator import Simulation

ROUNDS = 3
SIMULATED_VALUES = 100_000


def layout_of(values):
    return Layout(tensors=(Tensor(name="weight", shape=(values,)),))


def traffic(sites, secure):
    """What a site receives in a round: of blobs, for each value of the model; and of records."""
    layout, sent = layout_of(SIMULATED_VALUES), Counter()
    net = Simulation(sites, rounds=ROUNDS + 2, layout=layout, secure=secure, traffic=False)
    net.run(rounds=1)
    net.watch = lambda *said: sent.update({said[2].kind: len(messages.encode(said[2]))})
    net.run(rounds=ROUNDS)
    blobs, records = (sent[kind] / sites / ROUNDS for kind in ("chunk", "records"))
    print(
        f"{sites} sites, {'masked' if secure else 'compressed'}:"
        f" {blobs / SIMULATED_VALUES:.2f} bytes a value and {records / 1000:.0f} kB of records"
    )


def arithmetic(sites, values, dropped):
    round_ = MaskedRound(layout_of(values), [500] * sites)
    delta = 1e-3 * np.random.default_rng(0).standard_normal(values, np.float32)
    began = time.process_time()
    size = sum(piece.nbytes for piece in round_.mask(0, delta)[1])
    masked = time.process_time() - began
    for place in range(sites - dropped):
        round_.send(place, delta)
    order, began = round_.release(), time.process_time()
    model = masking.unmask(round_.plan, order, round_.blobs.__getitem__)
    print(
        f"{sites} sites, {dropped} dropped: {size:,} bytes, masked in {masked:.2f} s, unmasked in"
        f" {time.process_time() - began:.2f} s, off by {np.abs(model - delta).max():.1e} at most"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, nargs="+", default=[4, 19])
    parser.add_argument("--values", type=int, default=11_200_000)
    given = parser.parse_args()
    for sites in given.sites:
        traffic(sites, secure=False)
        traffic(sites, secure=True)
        for dropped in 0, (sites - 1) // 3:
            arithmetic(sites, given.values, dropped)


if __name__ == "__main__":
    main()
