"""The limit for a round of the reference task: one process, all cores, and nothing but training.

    python -m tests.benchmarks.bare_loop SIZE TABLE...

The images are in memory, and are not augmented. It has Peerward's precision and allocator setting.
"""

import csv
import json
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import timm
import torch
from PIL import Image

from peerward_agent.learning.hardware import find_hardware
from tests.benchmarks.running import CLASSES, RESNET


def main(size, tables):
    rows = [(t.parent, row) for t in tables for row in csv.DictReader(t.read_text().splitlines())]
    pictures = [Image.open(at / row["image"]).convert("L").resize((size, size)) for at, row in rows]
    hardware, layout = find_hardware(), torch.channels_last
    images = (torch.tensor(np.stack(pictures))[:, None] / 128 - 1).to(hardware.device)
    labels = torch.tensor([CLASSES.index(row["label"]) for _, row in rows], device=hardware.device)
    model = timm.create_model(RESNET, pretrained=True, num_classes=3)
    model.to(hardware.device, memory_format=layout)
    optimiser, epochs = torch.optim.AdamW(model.parameters(), fused=True), []
    for _ in range(5):
        began = time.perf_counter()
        for batch in torch.randperm(len(rows)).split(32):
            optimiser.zero_grad()
            with hardware.autocast():
                logits = model(images[batch].expand(-1, 3, -1, -1).contiguous(memory_format=layout))
                loss = torch.nn.functional.cross_entropy(logits, labels[batch])
            loss.backward()
            optimiser.step()
        loss.item()
        epochs.append(time.perf_counter() - began)
    print(json.dumps({"epoch": median(epochs[1:])}))


if __name__ == "__main__":
    main(int(sys.argv[1]), [Path(word) for word in sys.argv[2:]])
