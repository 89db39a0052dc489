"""The script that a researcher would write in place of `peerward predict`, with pydicom and timm.

python tests/benchmarks/plain_predict.py MODEL FOLDER OUT.csv
"""

import csv
import json
import math
import sys
from pathlib import Path

import numpy as np
import pydicom
import timm
import torch
from PIL import Image
from pydicom.pixels import apply_modality_lut, apply_voi_lut
from safetensors import safe_open
from safetensors.torch import load_file
from torch.nn import functional


def plain_picture(path, size):
    """What pydicom's own guide to pixel data leads to."""
    image = pydicom.dcmread(path)
    values = apply_voi_lut(apply_modality_lut(image.pixel_array, image), image)
    values = (values - values.min()) / (values.max() - values.min())
    if image.PhotometricInterpretation == "MONOCHROME1":
        values = 1 - values
    grey = Image.fromarray((values * 255).round().astype(np.uint8))
    return np.array(grey.resize((size, size), Image.Resampling.BILINEAR))


def texture(backbone, inputs):
    """The standard recipe's features."""
    blocks = backbone.get_intermediate_layers(inputs, [5, 8, 11], False, True, norm=True)
    parts = []
    for patches, _ in blocks:
        side = math.isqrt(patches.shape[1])
        middle = slice(side // 4, side - side // 4)
        central = patches.unflatten(1, (side, side))[:, middle, middle].flatten(1, 2)
        parts += [(some.var(1, correction=0) + 1e-6).sqrt() for some in (patches, central)]
    return torch.cat([*parts, *(tokens[:, 0] for _, tokens in blocks)], dim=1)


def classify(head, features):
    if "hidden.weight" in head:
        norm = (head[f"norm.{name}"] for name in ("running_mean", "running_var", "weight", "bias"))
        features = functional.batch_norm(features, *norm)
        features = functional.linear(features, head["hidden.weight"], head["hidden.bias"]).relu()
    return functional.linear(features, head["out.weight"], head["out.bias"]).softmax(1)


@torch.inference_mode()
def main(model, folder, out):
    with safe_open(model, "pt") as file:
        settings = json.loads(file.metadata()["peerward"])["settings"]
    size, is_texture = settings["model"]["image_size"], settings["head"]["reads"] == "texture"
    options = {"img_size": size} if is_texture else {}
    backbone = timm.create_model(settings["model"]["backbone"], num_classes=0, **options).eval()
    weights = load_file(model)
    backbone.load_state_dict({name: weights[name] for name in backbone.state_dict()})
    head = {name[10:]: tensor for name, tensor in weights.items() if name.startswith("case_head.")}
    with out.open("w", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["image", *(f"p_{name}" for name in settings["classes"])])
        for path in sorted(folder.rglob("*.dcm")):
            grey = torch.from_numpy(plain_picture(path, size))[None, None] / 255
            inputs = (grey - weights["input_mean"]) / weights["input_std"]
            features = texture(backbone, inputs) if is_texture else backbone(inputs)
            table.writerow([path, *classify(head, features)[0].tolist()])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
