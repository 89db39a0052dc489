"""Epsilon by Google's dp-accounting (PLD), as a second opinion on ours (PRV).

Its pins clash with ours, so it runs in an environment of its own, and imports nothing of Peerward:

    python -m tests.benchmarks.privacy grid | OTHER/bin/python tests/benchmarks/accountant.py \\
        > tests/agent/privacy/second_opinion.json
"""

import json
import sys

import dp_accounting
from dp_accounting.pld import PLDAccountant


def epsilon_of(mechanisms, delta):
    accountant = PLDAccountant()
    for multiplier, rate, count in mechanisms:
        event = dp_accounting.GaussianDpEvent(multiplier)
        if rate < 1:
            event = dp_accounting.PoissonSampledDpEvent(rate, event)
        accountant.compose(event, count)
    return accountant.get_epsilon(delta)


if __name__ == "__main__":
    rows = [
        json.dumps(row | {"pld": round(epsilon_of(row["mechanisms"], row["delta"]), 5)})
        for row in json.load(sys.stdin)
    ]
    print("[\n" + ",\n".join(rows) + "\n]")
