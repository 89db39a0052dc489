"""Chest-like pictures for the demo and the tests. They show no real person and no real disease."""

import csv
from collections.abc import Collection
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

CLASSES = ("normal", "pneumonia", "effusion")
SIZE = 192
NOTICE = "SYNTHETIC image made by Peerward; not a patient"

Field = NDArray[np.floating]
_Y, _X = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j].astype(np.float32)


def write_site(
    folder: Path,
    counts: dict[str, int],
    seed: int,
    scanner: int,
    *,
    file_format: Literal["dicom", "png"] = "dicom",
) -> Path:
    """Write one patient an image, and return the label table.

    A key of `counts` is a class, or for a multi-label study several: "pneumonia|effusion".
    """
    rng = np.random.default_rng([seed, scanner])
    labels = rng.permutation([label for label, count in counts.items() for _ in range(count)])
    (folder / "images").mkdir(parents=True, exist_ok=True)
    rows = [("image", "label", "patient")]
    for number, label in enumerate(labels, 1):
        patient = f"SYNTHETIC-{seed}-{scanner}-{number:04}"
        name = f"images/{number:04}.{'png' if file_format == 'png' else 'dcm'}"
        picture = radiograph(label.split("|"), rng)
        if file_format == "png":
            text = PngImagePlugin.PngInfo()
            text.add_text("Comment", NOTICE)
            Image.fromarray(picture).save(folder / name, pnginfo=text, compress_level=1)
        else:
            from peerward_agent.imaging.scanners import write_radiograph

            write_radiograph(folder / name, picture, scanner, patient, NOTICE)
        rows.append((name, label, patient))
    table = folder / "labels.csv"
    with table.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)
    return table


def radiograph(findings: Collection[str], rng: np.random.Generator) -> NDArray[np.uint8]:
    if unknown := set(findings) - set(CLASSES):
        raise ValueError(f"cannot draw {sorted(unknown)}; the classes are {CLASSES}")
    lean = rng.normal(0, 0.03)
    x = (_X + lean * _Y - rng.normal(0, 0.025)) / rng.uniform(0.9, 1.06)
    y = (_Y - lean * _X - rng.normal(0, 0.03)) / rng.uniform(0.92, 1.08)
    across = np.abs(x)

    shoulders = _edge(y + 0.93 - 0.2 * across, 0.03)
    trunk = _edge(0.86 + 0.3 * _edge(-0.5 - y, 0.08) - across, 0.03)
    body = np.maximum(shoulders * trunk, _edge(0.22 - across, 0.03))
    heart = _oval(x - 0.11, y - 0.3, rng.uniform(0.25, 0.34), 0.3, 0.04)
    lungs = _oval(across - 0.36, y - 0.3, 0.39, 1.06, 0.035) * _edge(across - 0.11, 0.02)
    dome = rng.uniform(0.5, 0.6) + 0.05 * (x > 0) + 1.3 * (across - 0.33) ** 2
    lungs *= _edge(dome - y, 0.015) * (1 - 0.85 * heart)

    hila = np.exp(-(((across - 0.2) / 0.2) ** 2) - ((y + 0.05) / 0.35) ** 2)
    air = lungs * (0.92 - hila * (0.2 + 0.14 * _texture(rng, 36)))
    if "pneumonia" in findings:
        side = rng.choice([-1, 1])
        for _ in range(rng.integers(2, 4)):
            centre = side * rng.uniform(0.36, 0.52), rng.uniform(-0.35, 0.12)
            width, height = rng.uniform(0.15, 0.24, 2)
            patch = _oval(x - centre[0], y - centre[1], width, height, 0.16)
            air *= 1 - np.clip(patch * (0.85 + 0.3 * _texture(rng, 22)), 0, 1.1)
    if "effusion" in findings:
        sides = [[-1], [1], [-1, 1]][rng.integers(3)]
        for side in sides:
            meniscus = rng.uniform(0.05, 0.25) - 0.9 * np.maximum(across - 0.35, 0) ** 2
            air *= 1 - 1.15 * _edge(y - meniscus, 0.025) * (side * x > 0)

    arcs = (y - 1.1 * (across - 0.28) ** 2) * rng.uniform(30, 36) + rng.uniform(0, 6)
    ribs = _edge(np.sin(arcs) - 0.35, 0.2) * _oval(x, y - 0.2, 0.8, 1.04, 0.02) * (0.25 + lungs)
    clavicles = _edge(0.025 - np.abs(y + 0.56 + 0.22 * across), 0.008) * _edge(0.7 - across, 0.03)
    spine = _edge(0.075 - across, 0.015) * (1 + 0.2 * np.sin(48 * y))
    tissue = 0.6 + 0.1 * _edge(y - 0.5, 0.15) + 0.06 * heart - 0.25 * _edge(across - 0.8, 0.05)
    picture = 0.04 + body * (tissue - 0.5 * air + 0.085 * ribs + 0.1 * clavicles + 0.12 * spine)
    picture += 0.012 * _texture(rng, 7) + 0.01 * rng.standard_normal(x.shape, np.float32)
    exposed: Field = np.clip(picture, 0, 1) ** rng.uniform(0.88, 1.15)
    return np.rint(255 * exposed).astype(np.uint8)


def _edge(distance: Field, softness: float) -> Field:
    """One where `distance` is above zero, and zero where it is below."""
    step: Field = np.tanh(distance / (2 * softness))
    return 0.5 + 0.5 * step


def _oval(x: Field, y: Field, width: float, height: float, softness: float) -> Field:
    return _edge(1 - np.sqrt((x / width) ** 2 + (y / height) ** 2), softness)


def _texture(rng: np.random.Generator, grains: int) -> Field:
    coarse = Image.fromarray(rng.standard_normal((grains, grains), np.float32))
    return np.asarray(coarse.resize((SIZE, SIZE), Image.Resampling.BICUBIC))
