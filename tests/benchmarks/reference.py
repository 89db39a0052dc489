"""The reference task through `peerward simulate`: scores, sizes and the whole command's time.

    python -m tests.benchmarks.reference FOLDER [--seeds 0 1 2] [--compare] [--compression none]

FOLDER holds skewed-1.csv, skewed-2.csv, skewed-3.csv and skewed-test.csv.
"""

import argparse
import json
import sys
from pathlib import Path
from statistics import mean, median

from tests.benchmarks.running import RESNET, bytes_a_round, each, simulate, timed

SIZE, ROUNDS = 128, 10


def tables(folder):
    return [folder / f"skewed-{number}.csv" for number in "123"]


def run(folder, seed=0, compression="auto", compare=False, work=None):
    results = simulate(
        *(work, tables(folder), "--test", folder / "skewed-test.csv"),
        *(["--compare"] if compare else []),
        model={"backbone": RESNET, "image_size": SIZE, "train": "all"},
        training={"rounds": ROUNDS, "batch_size": 32, "learning_rate": 1e-3, "seed": seed},
        exchange={"compression": compression},
    )
    test, rounds = results["test"], results["rounds"]
    models = {name: test[name] for name in ("federated", "pooled") if name in test}
    models |= test.get("alone", {})
    return {
        "seconds": results["wall_s"],
        "round_seconds": median(entry["seconds"] for entry in rounds[1:]),
        "train_seconds": median(entry["train_seconds"] for entry in rounds[1:]),
        "model_ids": len({site["model_id"] for site in results["sites"]}),
        "times_smaller": results["dense_bytes"] / max(entry["update_bytes"] for entry in rounds),
        "bytes_a_site_a_round": bytes_a_round(results),
        "test_images": test["images"],
        **{f"{name} {key}": value for name in models for key, value in models[name].items()},
    }


def measure(folder, work, flower):
    """Against a bare loop over the same images, and against Flower's two ways."""
    ours = run(folder, work=work)
    bare = timed(sys.executable, "-m", "tests.benchmarks.bare_loop", SIZE, *tables(folder))
    found = ours | {"bare epoch": bare["epoch"]}
    found["a round over a bare epoch"] = ours["round_seconds"] / bare["epoch"]
    task = [*each("--site", tables(folder)), "--test", folder / "skewed-test.csv"]
    for mode in ("tuned", "stock") if flower else ():
        theirs = timed(*flower, *task, "--size", SIZE, "--rounds", ROUNDS, "--mode", mode)
        found |= {f"{mode} {key}": theirs[key] for key in ("wall_s", "seconds_per_round", "auc")}
        found[f"times faster than {mode}"] = theirs["wall_s"] / ours["seconds"]
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--compression", default="auto")
    parser.add_argument("--compare", action="store_true")
    given = parser.parse_args()
    runs = []
    for seed in given.seeds:
        runs.append(run(given.folder, seed, given.compression, given.compare))
        print(json.dumps(runs[-1]), file=sys.stderr)
    for key in runs[0]:
        values = [found[key] for found in runs]
        print(f"{key:30}{mean(values):14.4f}   ", *(f"{value:.4f}" for value in values))


if __name__ == "__main__":
    main()
