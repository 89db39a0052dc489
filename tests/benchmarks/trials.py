"""Real daemons on real radiographs, with something going wrong.

    python -m tests.benchmarks.trials FOLDER hostile [--only DEED ...]
    python -m tests.benchmarks.trials FOLDER kills
    python -m tests.benchmarks.trials FOLDER nineteen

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
def study(hands, size, rounds=10, deeds=(), **exchange):
    """One site a hand of images, running. The last ones do the `deeds`."""
    with tempfile.TemporaryDirectory() as name, Sites(folder := Path(name)) as sites:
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


def hostile(folder, only):
    rows = rows_of(folder, *(f"skewed-{n}.csv" for n in "123"))
    random.Random(0).shuffle(rows)
    hands = [rows[n::7] for n in range(7)]
    turned = dict(zip(CLASSES, CLASSES[1:] + CLASSES[:1], strict=True))
    flipped = [[(image, turned[label]) for image, label in hand] for hand in hands[5:]]
    wary = {"rule": "geometric-median"}
    trials = {
        "honest": (hands[:5], [], {}, 0),
        **{
            d: (hands, [d] * 2, wary, 0.02)
            for d in ("scaled", "sign-flipped", "noise", "false-base")
        },
        "flipped-labels": (hands[:5] + flipped, ["faithful"] * 2, wary, 0.02),
        **{deed: (hands[:6], [deed], {}, 0.01) for deed in ("nan", "thousandfold")},
    }
    aucs, kept = {}, True
    for name in only or trials:
        data, deeds, exchange, allowed = trials[name]
        with study(data, 96, deeds=deeds, **exchange) as members:
            aucs[name] = finish(members[:5], folder)
            tally = members[0].study()["participation"]
        cost = aucs.get("honest", np.nan) - aucs[name]
        print(
            f"{name:16}AUC {aucs[name]:.4f}, cost {cost:+.4f}. The last site: {tally[-1]}",
            flush=True,
        )
        kept &= not cost > allowed
    return kept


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
    parser.add_argument("trial", choices=["hostile", "kills", "nineteen"])
    parser.add_argument("--only", nargs="+", metavar="DEED")
    given = parser.parse_args()
    options = [given.only] if given.trial == "hostile" else []
    sys.exit(not globals()[given.trial](given.folder, *options))


if __name__ == "__main__":
    main()
