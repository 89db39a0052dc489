"""Does the map's peak fall on a planted lesion, and stop doing so with random weights?

python -m tests.benchmarks.attention WORK [NETWORK ...]
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.synthetic import radiograph
from peerward_agent.jobs.explain import explain
from peerward_agent.jobs.ingest import ingest
from peerward_agent.jobs.train import train_apart
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.network import Network
from peerward_agent.progress import silent
from peerward_agent.recipes import with_recipe
from peerward_protocol.settings import StudySettings

# Not square, so that a map drawn with rows and columns confused misses.
HEIGHT, WIDTH = 240, 200
RADIUS = 22
DRAWS = 5
VIT = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
NETWORKS = {
    "standard": {},
    "vit-all": {
        "model": {"backbone": VIT, "image_size": 160},
        "training": {"rounds": 3, "learning_rate": 1e-4, "batch_size": 16},
    },
    "vit-lora": {
        "model": {"backbone": VIT, "image_size": 160, "train": "lora"},
        "training": {"rounds": 3, "batch_size": 16},
    },
    "resnet-all": {
        "model": {"backbone": "resnet18.a1_in1k", "image_size": 224},
        "training": {"rounds": 3, "batch_size": 16},
    },
    "resnet-128": {
        "model": {"backbone": "resnet18.a1_in1k", "image_size": 128},
        "training": {"rounds": 3, "batch_size": 16},
    },
    "resnet-lora": {
        "model": {"backbone": "resnet18.a1_in1k", "image_size": 224, "train": "lora"},
        "training": {"rounds": 3, "batch_size": 16},
    },
    "ct-vgg16": {"recipe": "ct-vgg16"},
    "six-diseases": {"recipe": "six-diseases", "model": {"backbone": "densenet121.tv_in1k"}},
}


def plant(folder, count, seed, anatomy=1.0):
    """Every second image has a round lesion in a lung. Gives the table and each one's centre.

    Below 1, `anatomy` dims all else, so that a tiny network learns the task in seconds.
    """
    folder.mkdir(parents=True, exist_ok=True)
    rng, rows, centres = np.random.default_rng(seed), [("image", "label")], {}
    down, across = np.mgrid[:HEIGHT, :WIDTH]
    for number in range(count):
        name = f"{number:04}.png"
        picture = anatomy * np.asarray(Image.fromarray(radiograph([], rng)).resize((WIDTH, HEIGHT)))
        if number % 2:
            side = rng.choice([-1, 1]) * rng.uniform(0.17, 0.26)
            centres[name] = y, x = HEIGHT * rng.uniform(0.27, 0.62), WIDTH * (0.5 + side)
            inside = np.clip((RADIUS - np.hypot(down - y, across - x)) / 4, 0, 1)
            picture += inside * (215 - picture)
        # A side marker. Else the lesion would be the brightest thing, and darken the whole image.
        picture[4:7, 4:7] = 255
        Image.fromarray(picture.astype(np.uint8)).save(folder / name, compress_level=1)
        rows.append((name, "lesion" if number % 2 else "normal"))
    with (folder / "labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "labels.csv", centres


def settings_of(keys):
    return StudySettings(**with_recipe({"name": "s", "classes": ["normal", "lesion"], **keys}))


def read(table, settings, cache):
    ingest(DataSource(path=table), settings, cache, cache / "cases", silent, workers=1)
    return Cases.load(cache / "cases")


def hits(network, cases, centres):
    """The share of the lesions that hold their map's peak."""
    ill = cases.select(index for index, case in enumerate(cases) if case.image in centres)
    found = []
    for explanation in explain(network, ill, silent, "lesion", workers=1):
        heat = explanation.heat()
        peak = np.unravel_index(heat.argmax(), heat.shape)
        found.append(np.hypot(*np.subtract(peak, centres[ill[explanation.index].image])) <= RADIUS)
    return float(np.mean(found))


def hits_at_random(settings, cases, centres):
    """With every weight drawn afresh, the backbone's too. Five draws share the cases, as one
    random network may favour bright things and the next dark ones."""
    shares = []
    for draw in range(DRAWS):
        torch.manual_seed(100 + draw)
        network = Network(settings)
        for name, tensor in network.module.named_parameters():
            if name.endswith("weight") and not tensor.any():  # timm starts some branches at zero
                torch.nn.init.ones_(tensor)
        network.to(find_hardware().device)
        shares.append(hits(network, cases[draw::DRAWS], centres))
    return float(np.mean(shares))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS))
    given = parser.parse_args()
    training, _ = plant(given.work / "train", 160, seed=0)
    unseen, centres = plant(given.work / "test", 100, seed=2)
    for name in given.networks:
        settings, cache = settings_of(NETWORKS[name]), given.work / "cache"
        network = train_apart(settings, read(training, settings, cache), silent)
        cases = read(unseen, settings, cache)
        trained, random = hits(network, cases, centres), hits_at_random(settings, cases, centres)
        print(f"{name:14} trained {trained:.0%}  randomised {random:.0%}", flush=True)


if __name__ == "__main__":
    main()
