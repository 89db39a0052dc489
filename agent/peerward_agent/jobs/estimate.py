"""Roughly how long a study's training will take, from a few steps on this site's own cases."""

import time

import numpy as np
import torch

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.ingest import ingest
from peerward_agent.jobs.window_requests import EstimateTime
from peerward_agent.learning.examples import ImageExamples
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress

TIMED_FOR = 1.0
SECONDS_TO_MIX = 1.0


def estimate_time(job: EstimateTime, progress: Progress) -> float:
    settings, hardware = job.settings, find_hardware()
    ingest(job.source, settings, job.cache, job.cases, progress)
    cases = Cases.load(job.cases).part("train")
    progress("Timing a few steps", 0, 0)
    network = Network(settings)
    network.to(hardware.device)
    network.start_training()
    examples = ImageExamples(network, cases, hardware, 1, np.random.default_rng(0))
    quickest = max(2, hardware.batch_size(cases.image_size) // cases[0].slices)
    size = min(len(cases), settings.training.batch_size, quickest)

    def step() -> float:
        began = time.perf_counter()
        with torch.set_grad_enabled(not network.frozen):
            for _, logits in examples.logits(np.arange(size)):
                if not network.frozen:
                    logits.sum().backward()
                logits.sum().item()  # waits for a GPU
        return time.perf_counter() - began

    step()  # the first one allocates, and chooses kernels
    times = [step()]
    while sum(times) < TIMED_FOR:
        times.append(step())
    passes = 1 if network.frozen else job.rounds * settings.training.local_epochs
    a_case = float(np.median(times)) / size
    return a_case * max(len(cases), job.largest) * passes + SECONDS_TO_MIX * job.rounds
