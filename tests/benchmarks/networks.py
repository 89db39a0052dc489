"""Studies among real daemons on bad networks. Needs root, and room for a 1.2 GB model twice.

python -m tests.benchmarks.networks [SCENARIO ...]
"""

import argparse
import sys
import tempfile
import time
import traceback
from pathlib import Path

from peerward_agent.imaging.synthetic import CLASSES, write_site
from tests.namespaces import Network, obstacle
from tests.network_scenarios import SCENARIOS


def passes(scenario, folder, tables):
    folder.mkdir()
    began = time.monotonic()
    try:
        with Network(folder) as network:
            figures = scenario(network, tables)
    except Exception:
        print(f"{scenario.__name__}: FAILED", flush=True)
        traceback.print_exc()
        for log in sorted(folder.glob("*.log")):
            print(f"-- {log.name}", *log.read_text().splitlines()[-15:], sep="\n", file=sys.stderr)
        return False
    print(f"{scenario.__name__}: passed in {time.monotonic() - began:.0f} s")
    for name, value in figures.items():
        print(f"  {name}: {value:.2f}", flush=True)
    return True


def main():
    known = {scenario.__name__: scenario for scenario in SCENARIOS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="*", help=f"of {', '.join(known)}; all, if left out")
    chosen = parser.parse_args().scenario or list(known)
    if unknown := set(chosen) - known.keys():
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    if reason := obstacle():
        sys.exit(f"Cannot run: {reason}.")
    with tempfile.TemporaryDirectory() as scratch:
        folder, counts = Path(scratch), dict.fromkeys(CLASSES, 10)
        tables = [write_site(folder / str(n), counts, n, n, file_format="png") for n in range(6)]
        results = [passes(known[name], folder / name, tables) for name in chosen]
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
