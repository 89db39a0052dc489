"""The speed benchmarks, one after another. Each ratio is of runs made back to back.

    python -m tests.benchmarks FOLDER [NAME ...] [--flower COMMAND]

FOLDER holds the reference task. COMMAND runs that task on Flower: see docs/performance.md.
"""

import argparse
import importlib
import inspect
import multiprocessing
import shlex
import tempfile
from pathlib import Path

NAMES = (
    *("reference", "exchange", "frozen", "memory", "device", "options"),
    *("predict", "long_study", "window", "viewer"),
)


def run(name, **given):
    measure = importlib.import_module(f"tests.benchmarks.{name}").measure
    wanted = given.keys() & inspect.signature(measure).parameters
    found = measure(**{key: given[key] for key in wanted})
    print(name, *(f"  {key:76}{value:16,.3f}" for key, value in found.items()), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=NAMES, help=f"of: {' '.join(NAMES)}")
    parser.add_argument("--flower", type=shlex.split, metavar="COMMAND")
    given = vars(parser.parse_args())
    for name in given.pop("names"):
        with tempfile.TemporaryDirectory() as work:
            # In a process of its own, so that none finds what another has loaded.
            arguments = given | {"work": Path(work)}
            process = multiprocessing.Process(target=run, args=[name], kwargs=arguments)
            process.start()
            process.join()
        if process.exitcode:
            raise SystemExit(f"{name} failed.")


if __name__ == "__main__":
    main()
