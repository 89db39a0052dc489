"""Coverage-guided fuzzing of one parser of peer input. It needs `pip install atheris`.

    python -m tests.benchmarks.fuzz PARSER WORK [--minutes 10]

The minutes are processor time. An input that fails is left in WORK, to be kept as a test in
tests/protocol/test_parsers.py.
"""

import argparse
import os
import random
import sys
import time
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["peerward_protocol", "peerward_agent"]):
    from tests.protocol import parsers

LONGEST = 1 << 16


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parser", choices=parsers.PARSERS)
    parser.add_argument("work", type=Path)
    parser.add_argument("--minutes", type=float, default=10)
    given = parser.parse_args()
    parse, examples = parsers.PARSERS[given.parser]
    (corpus := given.work / given.parser).mkdir(parents=True, exist_ok=True)
    for number, example in enumerate(examples()):
        (corpus / f"example-{number}").write_bytes(example)
    end, inputs = time.process_time() + 60 * given.minutes, 0

    def try_one(data):
        nonlocal inputs
        parse(data)
        inputs += 1
        if time.process_time() > end:
            print(f"{given.parser}: {inputs:,} inputs, no failure", flush=True)
            os._exit(0)  # libFuzzer takes any other way out for a crash

    def mutate(data, most, seed):
        def mutate_bytes(part):
            return atheris.Mutate(part or b"\0", most)

        return parsers.mutate(data, random.Random(seed), mutate_bytes)[:most]

    options = [f"-artifact_prefix={corpus}-", f"-max_len={LONGEST}", "-timeout=60"]
    atheris.Setup([sys.argv[0], *options, str(corpus)], try_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
