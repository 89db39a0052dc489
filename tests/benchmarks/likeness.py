"""How often the warning of an unlike input is raised, for each kind of training data and input.

    python -m tests.benchmarks.likeness DATA WORK [--size 280]

DATA holds cxr/, ct-slices/ and ct-series/. A model's profile comes from every second image of a
source, and the others are the inputs. Photographs are crops of three that come with scikit-learn
and matplotlib.
"""

import argparse
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_images

from peerward_agent.jobs.ingest import read_inputs
from peerward_agent.learning import likeness
from peerward_agent.progress import silent
from peerward_protocol.settings import StudySettings

SOURCES = ["cxr/guangzhou", "cxr/nih", "cxr/hannover", "cxr/tbx11k", "ct-slices"]


def write_photographs(folder):
    folder.mkdir(parents=True, exist_ok=True)
    portrait = Image.open(Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg"))
    photographs = [portrait, *map(Image.fromarray, load_sample_images().images)]
    rng = np.random.default_rng(1)
    for number in range(150):
        photograph = photographs[number % 3]
        side = int(min(photograph.size) * rng.uniform(0.4, 1))
        x, y = (rng.integers(length - side + 1) for length in photograph.size)
        photograph.crop((x, y, x + side, y + side)).save(folder / f"{number}.jpg")
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--size", type=int, default=280)
    given = parser.parse_args()
    settings = StudySettings(
        name="s", classes=("a", "b"), model={"image_size": given.size}, data={"ct_unit": "slice"}
    )

    def read(path):
        return read_inputs([path], settings, given.work / "cache", silent, workers=1)[0]

    sources = {name: read(given.data / name) for name in SOURCES}
    inputs = {name: cases[1::2] for name, cases in sources.items()}
    inputs["ct-series"] = read(given.data / "ct-series")
    inputs["photographs"] = read(write_photographs(given.work / "photographs"))
    print(f"{'trained on':14}", *(f"{name} ({len(cases)})" for name, cases in inputs.items()))
    for name, cases in sources.items():
        usual = likeness.profile(cases[::2])
        warned = (likeness.distances(usual, each) > likeness.LIMIT for each in inputs.values())
        print(f"{name:14}", *(f"{each.mean():17.1%}" for each in warned))


if __name__ == "__main__":
    main()
