"""Each recipe through `peerward simulate --compare`, on the nearest data and weights at hand.

    python -m tests.benchmarks.recipes DATA OUT [RECIPE ...]

DATA holds cxr/ and ct-slices/. Each recipe's run, with its study file, is left in OUT.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import tomlkit

from tests.benchmarks.volumes import write_cohort

SIX = ["covid", "mass", "normal", "pneumonia", "pneumothorax", "tuberculosis"]
# What differs from the recipe: weights that could be had, and fewer rounds where all of the
# network trains, so that a CPU will do.
CHANGES = {
    "standard": {"name": "pneumonia", "classes": ["normal", "bacterial", "viral"]},
    "p2p-vit": {
        "model": {"backbone": "vit_tiny_patch16_224.augreg_in21k_ft_in1k"},
        "training": {"rounds": 5},
        "exchange": {"compression": "none"},
    },
    "ct-vgg16": {"classes": ["benign", "malignant", "normal"]},
    "six-diseases": {
        "classes": SIX,
        "model": {"backbone": "densenet121.tv_in1k"},
        "exchange": {"only_if_improved": False},  # experiments.py has it both ways
    },
    "ct-prognosis": {},
    "ct-prognosis, no privacy": {"privacy": {"level": "none"}},
    "pneumothorax": {"model": {"backbone": "resnet50.a1_in1k"}},
}
DEALT_OUT = {
    "p2p-vit": ("cxr/covid.csv", 3),
    "ct-vgg16": ("ct-slices/labels.csv", 3),
    "six-diseases": ("cxr/six-class.csv", 3),
    "pneumothorax": ("cxr/pneumothorax.csv", 2),
}


def data_options(recipe, data, out, table):
    if recipe == "standard":
        sites = [word for n in "123" for word in ("--site", data / f"cxr/skewed-{n}.csv")]
        return [*sites, "--test", data / "cxr/skewed-test.csv"]
    if recipe == "ct-prognosis":
        training, test = (write_cohort(out / f"volumes-{seed}", 60, 4, seed) for seed in (0, 1))
        return ["--data", training, "--sites", 3, "--test", test]
    usual, sites = DEALT_OUT[recipe]
    return ["--data", data / (table or usual), "--sites", sites]


def run(recipe, data, out, compare=True, changes=None, table=None):
    out.mkdir(parents=True, exist_ok=True)
    keys, recipe = CHANGES[recipe], recipe.partition(",")[0]
    named = {} if recipe == "standard" else {"recipe": recipe}
    (out / "study.toml").write_text(tomlkit.dumps(named | keys | (changes or {})))
    words = ["simulate", out / "study.toml", *data_options(recipe, data, out, table)]
    words += ["--compare"] if compare else []
    command = [sys.executable, "-m", "peerward_agent", *map(str, words), "--out", out, "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("recipes", nargs="*", default=list(CHANGES))
    given = parser.parse_args()
    for recipe in given.recipes:
        results = run(recipe, given.data, given.out / recipe)
        test, largest = results["test"], max(each["update_bytes"] for each in results["rounds"])
        print(f"{recipe}: {test['images']} test cases, updates of {largest:,} bytes", flush=True)
        models = {**test["alone"], "federated": test["federated"], "pooled": test["pooled"]}
        for name, scores in models.items():
            shown = (f"{key} {scores[key]:.3f}" for key in ("auc", "balanced_accuracy"))
            print(f"  {name:10}", *shown, flush=True)


if __name__ == "__main__":
    main()
