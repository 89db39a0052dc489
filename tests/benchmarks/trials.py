"""Real daemons on real radiographs, with something going wrong.

    python -m tests.benchmarks.trials FOLDER hostile|broken|kills|nineteen

FOLDER is the reference task's. Each prints what it measured, and exits with 1 if a promise broke.
"""

import argparse
import csv
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from peerward_agent.network.interfaces import free_addresses
from peerward_agent.places import DATABASE
from peerward_agent.store.config import Config
from peerward_agent.store.database import create_database
from tests.sites import Sites, eventually, peerward_json, study_file

CLASSES = ["normal", "bacterial", "viral"]
PATIENCE = 7200


def rows_of(folder, *names):
    rows = []
    for name in names:
        with (folder / name).open(encoding="utf-8") as file:
            rows += [(folder / row["image"], row["label"]) for row in csv.DictReader(file)]
    return rows


@contextmanager
def study(hands, size, rounds=10, deeds=(), same_keys=False, **exchange):
    """One site a hand of images, running. The last ones do the `deeds`."""
    with tempfile.TemporaryDirectory() as name, Sites(folder := Path(name)) as sites:
        for number in range(len(hands) * same_keys):
            (home := folder / f"site-{number + 1}").mkdir(mode=0o700)
            config = Config(name=home.name, listen=next(free_addresses("127.0.0.1")))
            create_database(home / DATABASE, bytes([number]) * 32, config)
        if same_keys:
            (first := sites.new("site-1")).start()
        else:
            first = sites.first("site-1")
        members = [first, *(sites.joined(first, f"site-{n + 2}") for n in range(len(hands) - 1))]
        for site, deed in zip(reversed(members), deeds, strict=False):
            site.misbehave(deed)
        model = {"backbone": "resnet18.a1_in1k", "pretrained": True, "image_size": size}
        tables = {"model": model | {"train": "all"}, "exchange": exchange, "classes": CLASSES}
        training = {"batch_size": 32, "learning_rate": 1e-3}
        file = study_file(folder, "trial", rounds, training=training, **tables)
        for site, hand in zip(members, hands, strict=True):
            with (table := folder / f"{site.name}.csv").open("w", newline="") as out:
                csv.writer(out).writerows([("image", "label"), *hand])
            decision = ("propose", file) if site is first else ("approve", "trial")
            site("study", *decision, "--data", table, "--yes")
        yield members


def finish(members, folder):
    """The test AUC of the one model that these sites must end with."""
    for site in members:
        while site.study()["state"] != "done":
            time.sleep(2)
    assert len({site.study()["model_id"] for site in members}) == 1
    test = folder / "skewed-test.csv"
    members[0]("export", "trial", "--out", model := members[0].log.with_name("m.safetensors"))
    rows = peerward_json("predict", model, test)["predictions"]
    labels = {path.name: label for path, label in rows_of(folder, test.name)}
    truth = [[labels[Path(row["image"]).name] == name for name in CLASSES] for row in rows]
    return roc_auc_score(truth, [[row[f"p_{name}"] for name in CLASSES] for row in rows])


def sevenths(folder):
    rows = rows_of(folder, *(f"skewed-{n}.csv" for n in "123"))
    random.Random(0).shuffle(rows)
    return [rows[n::7] for n in range(7)]


def compare(folder, honest, trials, allowed, same_keys=False, **exchange):
    """Each trial adds its sites, with their deeds, to the honest ones."""
    aucs = []
    for name, (more, deed) in {"honest": ([], None), **trials}.items():
        deeds, settings = [deed] * len(more), exchange if more else {}
        with study(honest + more, 96, deeds=deeds, same_keys=same_keys, **settings) as members:
            aucs.append(finish(members[: len(honest)], folder))
            shown = members[0].study()
        print(f"{name:16}AUC {aucs[-1]:.4f}, cost {aucs[0] - aucs[-1]:+.4f}", end=", ")
        print(f"model {shown['model_id'][:12]}, {shown['participation'][-1]}", flush=True)
    return aucs[0] - min(aucs) < allowed


def hostile(folder):
    hands, turned = sevenths(folder), dict(zip(CLASSES, CLASSES[1:] + CLASSES[:1], strict=True))
    flipped = [[(image, turned[label]) for image, label in hand] for hand in hands[5:]]
    trials = {deed: (hands[5:], deed) for deed in ("scaled", "sign-flipped", "noise", "false-base")}
    trials["flipped-labels"] = flipped, "faithful"
    return compare(folder, hands[:5], trials, 0.02, rule="geometric-median")


def broken(folder):
    """Keys set the order of the sums, and that alone moves a run's AUC by as much as is allowed."""
    hands = sevenths(folder)
    trials = {deed: (hands[3:4], deed) for deed in ("nan", "thousandfold")}
    return compare(folder, hands[:3], trials, 0.01, same_keys=True)


def kills(folder, count=50):
    hands = [rows_of(folder, f"skewed-{n}.csv") for n in "123"]
    draw, killed, undisturbed = random.Random(0), Counter(), []
    for _ in range(2):
        with study(hands, 96) as members:
            undisturbed.append(finish(members, folder))
    with study(hands, 96) as members:
        for number in range(count):
            # Spread over the study: each round has its share, at any moment of it.
            due = 10 * number // count
            eventually(
                lambda due=due: max(s.study()["rounds_done"] for s in members) >= due, PATIENCE
            )
            time.sleep(draw.uniform(0, 5))
            site = draw.choice(members)
            finished = site.study()["state"] == "done"
            if draw.random() < 0.4 and (worker := site.worker()):
                worker.kill()
                killed[f"{site.name}'s worker"] += not finished
            else:
                site.process.kill()
                site.process.wait()
                killed[site.name] += not finished
                site.start()
        auc = finish(members, folder)
        print("Rounds:", members[0].study()["participation"])
        intact = [site.json("audit", "verify")["intact"] for site in members]
    print(
        f"Killed before the end, {killed.total()} times: {dict(killed)}. Trails intact: {intact}."
    )
    print(f"One model. AUC {auc:.4f}; undisturbed {undisturbed[0]:.4f} and {undisturbed[1]:.4f}.")
    return killed.total() == count and abs(auc - np.mean(undisturbed)) < 0.01


def nineteen(folder):
    rows = rows_of(folder, *(f"skewed-{n}.csv" for n in "123"))
    random.Random(0).shuffle(rows)
    sizes = [351, 250, 180, 140, 110, 90, 80, 70, 60, 55, 50, 45, 40, 35, 30, 25, 20, 16, 16]
    hands = [rows[end - size : end] for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
    with study(hands, 96, rounds=5) as members:
        auc = finish(members, folder)
        tallies = [row for site in members for row in site.study()["participation"]]
    mixed = sum(row["mixed"] for row in tallies)
    print(f"One model, AUC {auc:.4f}. Mixed: {mixed} of {19 * 19 * 5} updates, over all sites.")
    return mixed == 19 * 19 * 5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).absolute())
    trials = {trial.__name__: trial for trial in (hostile, broken, kills, nineteen)}
    parser.add_argument("trial", choices=trials)
    given = parser.parse_args()
    sys.exit(not trials[given.trial](given.folder))


if __name__ == "__main__":
    main()
