"""The protocol's simulator at length.

python -m tests.benchmarks.schedules [--first 0] [--count 10000]
python -m tests.benchmarks.schedules --crowd 200
"""

import argparse
import sys
import time
from collections import Counter

from tests.protocol.schedules import Schedule
from tests.protocol.simulator import Simulation, mixed_sites


def sweep(seeds):
    sizes, faults, failed = Counter(), Counter(), []
    for done, seed in enumerate(seeds, start=1):
        try:
            schedule = Schedule(seed).run()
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


def crowd(sites):
    net = Simulation(sites, rounds=3, neighbours=0.05, traffic=False)
    net.until(lambda: all(node.done for node in net), every=1)
    mixed = [{len(mixed_sites(net, node, number)) for node in net} for number in (1, 2, 3)]
    print(f"{sites} sites. Updates in a mix, by round: {mixed}. Models: {len(net.model_ids())}.")
    return len(net.model_ids()) == 1 and mixed[-1] == {sites}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--crowd", type=int, metavar="SITES")
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.count)
    passed = crowd(given.crowd) if given.crowd else sweep(seeds)
    print(f"{time.process_time():.0f} s of processor time")
    sys.exit(not passed)


if __name__ == "__main__":
    main()
