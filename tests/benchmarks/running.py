"""Whole commands, timed: `peerward simulate`, and the same task on Flower."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import tomlkit

PEERWARD = [sys.executable, "-m", "peerward_agent"]
CLASSES = ["normal", "bacterial", "viral"]
RESNET, VIT = "resnet18.a1_in1k", "vit_base_patch32_224"


def timed(*command):
    """The JSON that it prints, with `wall_s`."""
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout) | {"wall_s": time.perf_counter() - began}


def each(option, values):
    return [word for value in values for word in (option, value)]


def write_study(folder, **keys):
    path = Path(folder, "study.toml")
    study = {"name": "benchmark", "classes": CLASSES, "data": {"split": [1, 0, 0]}} | keys
    path.write_text(tomlkit.dumps(study), encoding="utf-8")
    return path


def simulate(work, tables, *words, **keys):
    with tempfile.TemporaryDirectory(dir=work) as out:
        study, sites = write_study(out, **keys), each("--site", tables)
        return timed(*PEERWARD, "simulate", study, *sites, *words, "--out", out, "--json")


def bytes_a_round(results):
    """For each site, both ways."""
    sites = results["sites"]
    total = sum(site["bytes_sent"] + site["bytes_received"] for site in sites)
    return total / len(sites) / len(results["rounds"])


def deal(tables, count, images, folder):
    """Tables for `count` sites, of so many different images each."""
    rows = [
        f"{table.parent.absolute() / line}\n"
        for table in tables
        for line in table.read_text().splitlines()[1:]
    ]
    step = len(rows) // (count * images)
    dealt = [Path(folder, f"{count}-{images}-{site}.csv") for site in range(count)]
    for site, path in enumerate(dealt):
        path.write_text("".join(["image,label\n", *rows[::step][site::count][:images]]))
    return dealt
