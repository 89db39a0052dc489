"""The protocol's simulator at length.

python -m tests.benchmarks.schedules [--first 0] [--count 10000] [--secure]
python -m tests.benchmarks.schedules --crowd 200
"""

import argparse
import sys
import time
from collections import Counter

import numpy as np

from peerward_protocol.plan import Plan
from peerward_protocol.records import Admission, Approval, sign
from tests.protocol.schedules import SMALL, Schedule
from tests.protocol.secure_schedules import SecureSchedule
from tests.protocol.simulator import Node, Simulation, mixed_sites


def sweep(kind, seeds):
    sizes, faults, failed = Counter(), Counter(), []
    for done, seed in enumerate(seeds, start=1):
        try:
            schedule = kind(seed).run()
        except Exception as error:
            failed.append(seed)
            print(f"seed {seed}: {error!r:.400}", flush=True)
        else:
            sizes[schedule.sites] += 1
            faults += schedule.faults
        if done % 500 == 0:
            print(f"{done} schedules, {time.process_time():.0f} s", file=sys.stderr, flush=True)
    print("By number of sites:", dict(sorted(sizes.items())), "\nFaults:", dict(faults))
    print(f"{len(seeds) - len(failed)} passed, {len(failed)} failed")
    return not failed


def approved_by(sites):
    """Joining and approving all at once would take far longer than the rounds, so it is given."""
    net = Simulation(0, rounds=3, propose=False, traffic=False, neighbours=0.05, compression="none")
    net.delay, nodes = 0, [Node(net, f"site-{number}") for number in range(sites)]
    first, model = nodes[0], np.zeros(SMALL.size, np.float32).tobytes()
    net.plan = Plan(
        settings=net.settings,
        sites=tuple(node.id for node in nodes),
        layout=SMALL,
        first_model=first.keep(model).id,
        fixed=first.keep(b"fixed tensors"),
        nonce="0" * 64,
    )
    net.study = (plan := sign(first.identity, net.plan)).id

    def admission(author, site):
        return sign(author.identity, Admission(site=site.id, invitation="0" * 64)).raw

    records = [admission(first, node) for node in nodes[1:]] + [plan.raw]
    for node in nodes:
        approval = Approval(study=net.study, samples=node.samples, fingerprint=None)
        records += [sign(node.identity, body).raw for body in (node.card(), approval)]
    vouching = {node: admission(node, first) for node in nodes[1:]}
    for node in nodes:
        own = [vouching[node]] if node in vouching else []
        node.disk.records = own + records + [raw for raw in vouching.values() if raw not in own]
        net.nodes[node.name] = net.by_id[node.id] = node
    for node in nodes:
        node.start()
    return net


def crowd(sites):
    net = approved_by(sites)

    def done():
        reached = Counter(node.rounds.position.round for node in net)
        print(f"{time.process_time():.0f} s, sites by round: {dict(reached)}", file=sys.stderr)
        return all(node.done for node in net)

    net.until(done, every=2)
    mixed = [{len(mixed_sites(net, node, number)) for node in net} for number in (1, 2, 3)]
    print(f"{sites} sites. Updates in a mix, by round: {mixed}. Models: {len(net.model_ids())}.")
    return len(net.model_ids()) == 1 and mixed[-1] == {sites}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--crowd", type=int, metavar="SITES")
    parser.add_argument("--secure", action="store_true", help="with secure aggregation")
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.count)
    kind = SecureSchedule if given.secure else Schedule
    passed = crowd(given.crowd) if given.crowd else sweep(kind, seeds)
    print(f"{time.process_time():.0f} s of processor time")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
