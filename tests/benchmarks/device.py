"""ViT-B/32 at 224 pixels on this machine's GPU or processor, in images a second.

Peerward's trainer, against a stock timm loop with mixed precision and a DataLoader, and against the
same model on random tensors that are on the device already.
"""

import csv
import time
from itertools import chain, repeat

import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.decoding.decoders import all_cores
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.ingest import ingest
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.trainer import train
from peerward_agent.progress import TimeUp, silent
from peerward_agent.study_file import read_study_file
from tests.benchmarks import reference
from tests.benchmarks.running import CLASSES, VIT, deal, write_study

BATCH, IMAGES, WARM_UP = 32, 1600, 3


class Clock:
    """Told of each step. It waits for the device only at its two ends."""

    def __init__(self, device):
        self._device, self._steps = device, 0
        self._last = WARM_UP + (10 if device.type == "cpu" else 200)

    def __call__(self, *_):
        self._steps += 1
        if self._steps in (WARM_UP, self._last):
            torch.get_device_module(self._device).synchronize()
        if self._steps == WARM_UP:
            self._began = time.perf_counter()
        if self._steps == self._last:
            self.rate = BATCH * (self._last - WARM_UP) / (time.perf_counter() - self._began)
            raise TimeUp


class Radiographs(Dataset):
    def __init__(self, table):
        self._rows = list(csv.DictReader(table.read_text().splitlines()))
        self._transform = timm.data.create_transform(224, is_training=True, hflip=0)

    def __len__(self):
        return len(self._rows)

    def __getitem__(self, index):
        row = self._rows[index]
        return self._transform(Image.open(row["image"]).convert("RGB")), CLASSES.index(row["label"])


def loop(batches, hardware, fused):
    model, clock = timm.create_model(VIT, num_classes=3).to(hardware.device), Clock(hardware.device)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-4, fused=fused)
    try:
        for batch in batches:
            images, labels = (part.to(hardware.device, non_blocking=True) for part in batch)
            optimiser.zero_grad()
            with hardware.autocast():
                loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
            optimiser.step()
            clock()
    except TimeUp:
        return clock.rate


def peerward(table, hardware, work):
    model = {"backbone": VIT, "image_size": 224, "pretrained": False}
    training = {"local_epochs": 10, "learning_rate": 1e-4}
    settings = read_study_file(write_study(work, model=model, training=training))
    ingest(DataSource(path=table), settings, work / "cache", work / "cases", silent)
    network, clock = first_network(settings), Clock(hardware.device)
    network.to(hardware.device)
    train(network, Cases.load(work / "cases"), settings, range(1, 2), hardware, clock)
    return clock.rate


def measure(folder, work):
    hardware, (table,) = find_hardware(), deal(reference.tables(folder), 1, IMAGES, work)
    loader = DataLoader(
        *(Radiographs(table), BATCH, True),
        num_workers=min(4, all_cores()),
        pin_memory=hardware.device.type == "cuda",
        persistent_workers=True,
    )
    stock = loop(chain.from_iterable(repeat(loader)), hardware, fused=None)
    del loader
    random = torch.randn(BATCH, 3, 224, 224), torch.randint(3, [BATCH])
    resident = loop(repeat([part.to(hardware.device) for part in random]), hardware, fused=True)
    ours = peerward(table, hardware, work)
    return {
        f"Peerward on {hardware.device.type}": ours,
        "stock loop": stock,
        "resident random tensors": resident,
        "times the stock loop": ours / stock,
        "share of the resident rate": ours / resident,
    }
