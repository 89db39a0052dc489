"""What a round costs beyond training, in time and in bytes.

Each site has two images, so its training is one token step; Flower's `exchange` mode adds noise to
the weights in its place. For both, the cost is a round's time less its slowest site's work.
"""

import tempfile
from pathlib import Path
from statistics import median

from tests.benchmarks import reference
from tests.benchmarks.running import (
    RESNET,
    VIT,
    bytes_a_round,
    deal,
    each,
    simulate,
    timed,
    write_study,
)
from tests.namespaces import Network, obstacle
from tests.sites import eventually

MBIT = 30
ROUNDS = 10
TRIALS = {
    "ResNet-18": (RESNET, 128, 1e-3),
    "ViT-B/32": (VIT, 224, 1e-3),
    "ViT-B/32 at low rank": (VIT, 224, 1e-4),
}


def study(name, rounds=ROUNDS):
    backbone, size, rate = TRIALS[name]
    return {
        "model": {"backbone": backbone, "image_size": size, "pretrained": False},
        "training": {"rounds": rounds, "learning_rate": rate},
    }


def steady(rounds):
    return median(entry["seconds"] - entry["train_seconds"] for entry in rounds[1:])


def over_a_slow_line(name, tables, work):
    """Three sites in namespaces. After the first model, the kernel limits each line both ways."""
    with tempfile.TemporaryDirectory(dir=work) as folder, Network(Path(folder)) as network:
        hosts = [network.new(f"site-{number}") for number in "123"]
        network.federate(*hosts)
        file = write_study(folder, **study(name, 8))
        for host in hosts:
            host("privacy", "policy", "--minimum-patients", "2")
        hosts[0]("study", "propose", file, "--data", tables[0], "--yes")
        for host, table in zip(hosts[1:], tables[1:], strict=True):
            host("study", "approve", "benchmark", "--data", table, "--yes")
        eventually(lambda: all(host.show("benchmark")["history"] for host in hosts), 600)
        for host in hosts:
            network.limit(host, MBIT)
        eventually(lambda: hosts[0].study()["state"] == "done", 600, every=1)
        return max(steady(host.show("benchmark")["history"][1:]) for host in hosts)


def measure(folder, work, flower):
    found, theirs, tables = {}, {}, deal(reference.tables(folder), 3, 2, work)
    for name, (backbone, size, _) in TRIALS.items():
        ours = simulate(work, tables, **study(name))
        seconds, size_on_wire = steady(ours["rounds"]), bytes_a_round(ours)
        found |= {f"{name}: seconds": seconds, f"{name}: bytes": size_on_wire}
        if backbone == VIT and not obstacle():
            found[f"{name}: seconds at {MBIT} Mbit/s"] = slow = over_a_slow_line(name, tables, work)
        if not flower:
            continue
        if backbone not in theirs:
            task = [*each("--site", tables), "--model", backbone, "--size", size, "--rounds", 4]
            theirs[backbone] = timed(*flower, *task, "--mode", "exchange")
        ran = theirs[backbone]
        spent = zip(ran["round_s"][1:], ran["slowest_site_work_s"][1:], strict=True)
        time, wire = median(whole - work for whole, work in spent), ran["bytes_per_site_per_round"]
        found |= {f"{name}: Flower's seconds": time, f"{name}: times lower": time / seconds}
        found |= {f"{name}: Flower's bytes": wire, f"{name}: times fewer": wire / size_on_wire}
        if backbone == VIT and not obstacle():
            # The least that Flower could take: a site's model comes down, and only then goes up.
            found[f"{name}: times faster at {MBIT} Mbit/s"] = 8 * wire / (MBIT * 1e6) / slow
    many = simulate(work, deal(reference.tables(folder), 19, 2, work), **study("ResNet-18", 4))
    found["19 sites: bytes"] = bytes_a_round(many)
    if flower:  # whose bytes for each site do not depend on how many there are
        found["19 sites: times fewer"] = found["ResNet-18: Flower's bytes"] / bytes_a_round(many)
    return found
