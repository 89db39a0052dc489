"""The reference task through `peerward simulate`: scores, sizes and the whole command's time.

    python tests/benchmarks/reference.py FOLDER [--seeds 0 1 2] [--compare] [--compression none]

FOLDER holds skewed-1.csv, skewed-2.csv, skewed-3.csv and skewed-test.csv.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean

STUDY = """
name = "pneumonia"
classes = ["normal", "bacterial", "viral"]
[model]
backbone = "resnet18.a1_in1k"
image_size = 128
train = "all"
[training]
rounds = 10
local_epochs = 1
batch_size = 32
learning_rate = 1e-3
seed = {seed}
[data]
split = [1, 0, 0]
[exchange]
compression = "{compression}"
[privacy]
"""


def run(folder, seed, compression, compare):
    with tempfile.TemporaryDirectory() as out:
        study = Path(out, "study.toml")
        study.write_text(STUDY.format(seed=seed, compression=compression))
        command = [
            sys.executable,
            "-m",
            "peerward_agent",
            "simulate",
            study,
            "--out",
            out,
            "--json",
        ]
        command += [word for n in "123" for word in ("--site", folder / f"skewed-{n}.csv")]
        command += ["--test", folder / "skewed-test.csv", *(["--compare"] if compare else [])]
        began = time.perf_counter()
        results = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        seconds = time.perf_counter() - began
    test, rounds, sites = results["test"], results["rounds"], results["sites"]
    models = {name: test[name] for name in ("federated", "pooled") if name in test}
    models |= test.get("alone", {})
    return {
        "seconds": seconds,
        "round_seconds": mean(entry["seconds"] for entry in rounds[1:]),
        "train_seconds": mean(entry["train_seconds"] for entry in rounds[1:]),
        "model_ids": len({site["model_id"] for site in sites}),
        "times_smaller": results["dense_bytes"] / max(entry["update_bytes"] for entry in rounds),
        "bytes_a_site_a_round": mean(s["bytes_sent"] + s["bytes_received"] for s in sites) / 10,
        "test_images": test["images"],
        **{f"{name} {key}": value for name in models for key, value in models[name].items()},
    }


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
        values = [each[key] for each in runs]
        print(f"{key:30}{mean(values):14.4f}   ", *(f"{value:.4f}" for value in values))


if __name__ == "__main__":
    main()
