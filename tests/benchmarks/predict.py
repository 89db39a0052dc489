"""`peerward predict` against a plain pydicom and timm loop, each as a whole process.

The generated files take 4 GB. The standard recipe's network is much the slower, and gets half.
"""

import csv
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.synthetic import CLASSES
from peerward_agent.progress import silent
from peerward_agent.study_file import settings_of
from tests.agent.imaging.exports import write
from tests.benchmarks.ingest import PEERWARD, full_size

PLAIN = [sys.executable, Path(__file__).with_name("plain_predict.py")]
STUDIES = {
    "ResNet-18 at 128 px": ({"model": {"pretrained": False}, "training": {"batch_size": 8}}, 1),
    "The standard recipe": ({"recipe": "standard", "model": {"pretrained": False}}, 2),
}
"""Each one's study file, and how many images there are for each that it gets."""


def write_folder(work, count, every):
    """Links to the generated files."""
    folder, make = work / f"{count}-by-{every}", full_size(None)
    folder.mkdir(parents=True, exist_ok=True)
    for at in range(0, count, every):
        if not (file := work / "files" / f"{at}.dcm").exists():
            write(file, make(at))
        if not (folder / file.name).exists():
            (folder / file.name).hardlink_to(file)
        file.read_bytes()
    return folder


def write_model(path, study):
    """It learns how far an image is shifted, so that its answers differ from image to image."""
    from peerward_agent.jobs.labelled import read_labelled
    from peerward_agent.jobs.model_file import About, ModelFile, save_model
    from peerward_agent.jobs.train import train_apart

    folder = write_folder(path.parent, 200, 5)
    lines = [f"{folder.name}/{at}.dcm,{CLASSES[3 * at // 200]},P{at}" for at in range(0, 200, 5)]
    table = write(path.with_suffix(".csv"), "\n".join(["image,label,patient", *lines]))
    settings = settings_of({"name": "shifts", "classes": CLASSES} | study, path)
    cache = path.with_name("cache")
    cases, _ = read_labelled(DataSource(path=table), settings, "train", cache, cache / "0", silent)
    state = train_apart(settings, cases, silent).module.state_dict()
    tensors = {name: tensor.contiguous().numpy() for name, tensor in state.items()}
    about = About(study="0" * 64, round=1, model_id="0" * 64, settings=settings)
    save_model(ModelFile(about, tensors), path)


def run(command, out):
    """Seconds on the clock and of the processors, and each image's probabilities."""
    used, began = sum(os.times()[2:4]), time.perf_counter()
    subprocess.run([*command, out], check=True, capture_output=True)
    seconds, used = time.perf_counter() - began, sum(os.times()[2:4]) - used
    with out.open(newline="") as stream:
        rows = sorted(csv.DictReader(stream), key=lambda row: row["image"])
    return seconds, used, np.array([[float(row[f"p_{c}"]) for c in CLASSES] for row in rows])


def compare(model, folder):
    out = model.with_name("out.csv")
    seconds, used, ours = run([*PEERWARD, "predict", model, folder, "--out"], out)
    plain_seconds, plain_used, plain = run([*PLAIN, model, folder], out)
    assert len(ours) == len(plain) == len(list(folder.iterdir()))
    # The two scale a picture down in slightly different ways, which may tip a close call.
    same, apart = ours.argmax(1) == plain.argmax(1), np.abs(ours - plain).max(1)
    assert np.mean(same | (apart < 0.1)) >= 0.98
    return {
        "seconds": seconds,
        "plain_seconds": plain_seconds,
        "ratio": plain_seconds / seconds,
        "processor_seconds": used,
        "plain_processor_seconds": plain_used,
        "classes_called": len(set(plain.argmax(1))),
        "same_class": float(same.mean()),
        "greatest_difference": float(apart.max()),
    }


def measure(work, images=600):
    work, found = Path(work).absolute(), {}
    for number, (name, (study, every)) in enumerate(STUDIES.items()):
        write_model(model := work / f"model-{number}.safetensors", study)
        for folder in write_folder(work, 1, 1), write_folder(work, images, every):
            for key, value in compare(model, folder).items():
                found[f"{name}, {len(list(folder.iterdir()))} files: {key}"] = value
    return found
