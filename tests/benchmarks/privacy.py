"""What differential privacy costs, and what the membership audit finds.

    python -m tests.benchmarks.privacy curve DATA OUT     # AUC against epsilon, and its plot
    python -m tests.benchmarks.privacy audit DATA OUT     # an overfitted model, and at epsilon 3
    python -m tests.benchmarks.privacy nineteen DATA OUT  # site-level, at the paper's sizes
    python -m tests.benchmarks.privacy grid               # see accountant.py

DATA holds cxr/. The sites run one after another in this process, through the jobs and the mix that
a daemon uses, so that the backbone's features are computed only once for all runs.
"""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.audit_membership import audit_membership
from peerward_agent.jobs.ingest import ingest
from peerward_agent.jobs.predict import predict
from peerward_agent.learning.privacy.accounting import mechanisms_of, price_of
from peerward_agent.progress import silent
from peerward_agent.recipes import with_recipe
from peerward_agent.report.delong import auc_and_variance
from peerward_protocol.noise import count_epsilon
from peerward_protocol.settings import StudySettings
from tests.benchmarks.federating import federate

CLASSES = ["normal", "bacterial", "viral"]
EPSILONS = 0.5, 1, 3, 8, 20
PAPER = 16, 21, 25, 33, 39, 40, 150, 176, 181, 187, 192, 197, 200, 203, 214, 218, 294, 318, 351
NONE = {"level": "none"}


def study(privacy, **tables):
    keys = {"name": "private", "classes": CLASSES, "recipe": "private", "privacy": privacy}
    return StudySettings(**with_recipe(keys | tables))


def read(data, table, out, split=None):
    settings = study(NONE, **({"data": {"split": split}} if split else {}))
    cache = out / f"cache-{table}"  # one each, as a cache fixes its patients' sides of the split
    ingest(DataSource(path=data / f"cxr/{table}.csv"), settings, cache, out / "cases", silent)
    return Cases.load(out / "cases")


def aucs(sites, test, out, privacy, seeds=3, **tables):
    found = []
    for seed in range(seeds):
        training = tables.get("training", {}) | {"seed": seed}
        with tempfile.TemporaryDirectory(dir=out) as folder:
            network = federate(
                study(privacy, **tables | {"training": training}), sites, Path(folder)
            )
            found.append(auc_and_variance(predict(network, test, False, silent), range(3))[0])
    print(privacy, tables, f"{np.mean(found):.3f}", *(f"{auc:.3f}" for auc in found), flush=True)
    return found


def curve(data, out):
    sites = [read(data, f"skewed-{n}", out) for n in "123"]
    test = read(data, "skewed-test", out)
    # At the rate that suits it best on held-out cases: the recipe's is for clipped gradients.
    plain = aucs(sites, test, out, NONE, training={"learning_rate": 5e-4})
    plot(plain, [aucs(sites, test, out, {"epsilon": e}) for e in EPSILONS], out / "epsilon.svg")


def plot(plain, private, path):
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams["svg.fonttype"] = "none"
    axes = (figure := Figure((5.6, 3.1), layout="constrained")).subplots()
    axes.axhline(np.mean(plain), color="#52606d", linestyle="--", label="Without privacy")
    axes.plot(EPSILONS, np.mean(private, 1), color="#0b6aa8", label="Patient-level, mean")
    axes.plot(
        np.repeat(EPSILONS, len(plain)), np.ravel(private), ".", color="#0b6aa8", label="Runs"
    )
    axes.set(xscale="log", xlabel="Epsilon", ylabel="AUC on the test set")
    axes.set_xticks(EPSILONS, map(str, EPSILONS))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def audit(data, out):
    """A third of the cases train, for long, in a wide head. The rest are the others.

    A quarter of all labels are drawn afresh, so there is something that must be learned by heart.
    """
    sites, rng = [], np.random.default_rng(0)

    def dealt(case):
        labels = (
            tuple(rng.permutation(case.labels).tolist()) if rng.random() < 0.25 else case.labels
        )
        return replace(case, labels=labels, split="train" if rng.random() < 1 / 3 else "validation")

    for cases in (read(data, f"skewed-{n}", out) for n in "123"):
        sites.append(Cases(map(dealt, cases), cases.classes, cases.image_size))
    training = {"rounds": 10, "local_epochs": 30, "batch_size": 50, "learning_rate": 3e-3}
    for privacy in NONE, {"epsilon": 3}:
        with tempfile.TemporaryDirectory(dir=out) as folder:
            settings = study(privacy, head={"hidden": 64}, training=training)
            network = federate(settings, sites, Path(folder))
        for name, cases in [*enumerate(sites, start=1), ("all", Cases.join(sites))]:
            others = predict(network, cases.part("validation"), False, silent)
            print(privacy, name, audit_membership(network, cases.part("train"), others, silent))
        print("AUC on the others:", f"{auc_and_variance(others, range(3))[0]:.3f}", flush=True)


def nineteen(data, out):
    """The reference task's images, dealt at random in the proportions of the paper's centres."""
    whole = Cases.join([read(data, f"skewed-{n}", out) for n in "123"])
    whole = Cases((replace(c, split="train") for c in whole), whole.classes, whole.image_size)
    ends = np.cumsum(PAPER)[:-1] * len(whole) // sum(PAPER)
    hands = np.split(np.random.default_rng(0).permutation(len(whole)), ends)
    sites, test = [whole.select(hand.tolist()) for hand in hands], read(data, "skewed-test", out)
    print("Sites of", *map(len, sites))
    # Few, long rounds did best on cases held out of the sites, as each round costs its own noise.
    training = {"rounds": 3, "local_epochs": 30, "learning_rate": 1e-3}
    mean = {"exchange": {"rule": "mean"}, "training": training}
    aucs(sites, test, out, NONE, **mean)
    for epsilon in 3, 8, 100:
        for shared in True, False:
            level = {"level": "site", "epsilon": epsilon, "secure_aggregation": shared}
            aucs(sites, test, out, level, **mean)
    aucs(sites, test, out, {"epsilon": 8}, seeds=1)


def grid():
    """What Peerward derives for each of these studies."""
    rows = []
    studies = [
        ("patient", 400, 100, 4, 10, 1e-5),
        ("patient", 30, 32, 1, 5, 1e-5),
        ("patient", 2000, 32, 1, 10, 1e-6),
        ("patient", 20_000, 256, 2, 30, 1e-7),
        ("site", 1, 2, 1, 10, 1e-5),
        ("site", 1, 2, 1, 300, 1e-6),
    ]
    for level, patients, batch, epochs, rounds, delta in studies:
        for epsilon in 0.5, 1, 3, 8, 20:
            training = {"batch_size": batch, "local_epochs": epochs, "rounds": rounds}
            privacy = {"level": level, "epsilon": epsilon, "delta": delta}
            price = price_of(settings := study(privacy, training=training), patients)
            mechanisms = mechanisms_of(settings, patients, round(price.multiplier, 5), rounds)
            row = {"patients": patients, **training, **privacy, "mechanisms": mechanisms}
            rows.append(row | {"counting": count_epsilon(settings.privacy)})
    print(json.dumps(rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["curve", "audit", "nineteen", "grid"])
    parser.add_argument("folders", type=Path, nargs="*")
    given = parser.parse_args()
    for folder in given.folders[1:]:
        folder.mkdir(parents=True, exist_ok=True)
    globals()[given.experiment](*(folder.absolute() for folder in given.folders))


if __name__ == "__main__":
    main()
