"""A frozen backbone's whole study, against computing its features again in every epoch.

The other way is this trainer on the same images, in one process with all cores. One epoch of it is
timed, and scaled to the recipe's number of epochs.
"""

import time

import torch

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.ingest import ingest
from peerward_agent.learning import batches
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.progress import silent
from peerward_agent.study_file import read_study_file
from tests.benchmarks import reference
from tests.benchmarks.running import deal, simulate, write_study

RECIPES = "ct-vgg16", "pneumothorax", "six-diseases"
IMAGES_A_SITE = 400
TIMED = 96


def seconds_an_image(settings, table, work):
    """Of the backbone alone, which leaves the head's training out in the other way's favour."""
    ingest(DataSource(path=table), settings, work / "cache", work / "cases", silent)
    cases, network, hardware = Cases.load(work / "cases"), first_network(settings), find_hardware()
    network.to(hardware.device)
    network.module.eval()
    size, began = hardware.batch_size(cases.image_size), None
    for batch in torch.arange(size + TIMED).split(size):
        with hardware.inference():
            network.features(*batches.load(cases, batch.numpy(), hardware.device)).cpu()
        began = began or time.perf_counter()
    return (time.perf_counter() - began) / TIMED


def measure(folder, work):
    found, tables = {}, deal(reference.tables(folder), 3, IMAGES_A_SITE, work)
    for recipe in RECIPES:
        # The weights make no difference to the time. The recipe's own split holds.
        keys = {"recipe": recipe, "model": {"pretrained": False}, "data": {}}
        ours, settings = simulate(work, tables, **keys), read_study_file(write_study(work, **keys))
        epochs = len(ours["rounds"]) * settings.training.local_epochs
        images = sum(site["train_images"] for site in ours["sites"])
        theirs = epochs * images * seconds_an_image(settings, tables[0], work)
        found |= {f"{recipe}: epochs": epochs, f"{recipe}: seconds": ours["wall_s"]}
        found[f"{recipe}: seconds when recomputing"] = theirs
        found[f"{recipe}: times faster"] = theirs / ours["wall_s"]
    return found
