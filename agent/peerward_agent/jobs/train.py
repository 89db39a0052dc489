"""Training jobs: one round of a study, or all its epochs on one set of cases."""

import math
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.requests import TrainedRound, TrainRound
from peerward_agent.learning.features import Features
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.network import Network
from peerward_agent.learning.privacy.site_level import noised_update
from peerward_agent.learning.trainer import DivergedError, train
from peerward_agent.progress import Progress
from peerward_protocol import codecs
from peerward_protocol.disclosure import release
from peerward_protocol.plan import Blob
from peerward_protocol.records import Update
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import digest

Training = tuple[codecs.Vector, int, float | None]
"""The delta, the samples that it counts for, and the loss if that may be told."""


def train_round(job: TrainRound, progress: Progress) -> TrainedRound:
    settings = job.plan.settings
    cases = Cases.load(job.cases).part("train").without_patients(job.excluded_patients)
    patients = len({case.patient for case in cases})
    release(Update, patients, job.minimum_patients)  # or the whole round would be in vain
    network = study_network(settings, job.fixed)
    base = np.fromfile(job.base, codecs.FLOAT)
    network.load_vector(base)
    started = time.perf_counter()
    delta, samples, loss = (_privately if settings.privacy.private else _plainly)(
        job, network, base, cases, progress
    )
    seconds = time.perf_counter() - started
    if not np.isfinite(delta).all():
        raise DivergedError
    data = _encode(job, delta)
    (job.folder / "delta").write_bytes(data)
    return TrainedRound(Blob(id=digest(data), size=len(data)), samples, patients, loss, seconds)


def _plainly(
    job: TrainRound, network: Network, base: codecs.Vector, cases: Cases, progress: Progress
) -> Training:
    rounds, minimum = range(job.round, job.round + 1), job.minimum_patients
    settings, hardware = job.plan.settings, find_hardware()
    effort = train(network, cases, settings, rounds, hardware, progress, job.thrift, minimum)
    delta = network.vector()
    delta -= base
    return delta, math.ceil(effort.share * len(cases)), effort.loss


def _privately(
    job: TrainRound, network: Network, base: codecs.Vector, cases: Cases, progress: Progress
) -> Training:
    """Compression and momentum come afterwards, and see only what has its noise already."""
    privacy, noise = job.plan.settings.privacy, job.noise
    if noise is None:
        raise ValueError("a private round was not told its noise")
    if privacy.level == "patient":
        from peerward_agent.learning.privacy.patient_level import train_privately

        hardware, kept = find_hardware(), job.summary
        train_privately(network, cases, job.round, noise, hardware, progress, job.thrift, kept)
        return network.vector() - base, noise.patients, None
    delta = np.zeros_like(base)
    with suppress(DivergedError):  # failing would tell of the data, with no noise
        delta, _, _ = _plainly(job, network, base, cases, progress)
    return noised_update(privacy, job.plan.layout, base, delta, noise), noise.patients, None


def _encode(job: TrainRound, delta: codecs.Vector) -> bytes:
    """The update. The residual file keeps the momentum, and then what compression left out.

    Momentum is linear, so the mean of the sites' own is what a server would have kept.
    """
    settings, layout = job.plan.settings, job.plan.layout
    before = None
    if job.residual:
        before = np.memmap(job.residual, codecs.FLOAT, "r").reshape(-1, layout.size)
    kept = []
    if momentum := settings.training.outer_momentum:
        if before is not None:
            delta += np.float32(momentum) * before[0]
        learned = [not tensor.buffer for tensor in layout.tensors]
        kept.append(delta * np.repeat(learned, [tensor.size for tensor in layout.tensors]))
    # A head, adapters and gentle fine-tuning learn badly from a hundredth of their changes.
    whole = settings.exchange.compression == "none" or settings.privacy.secure_aggregation
    if whole or settings.model.train != "all" or settings.training.gentle:
        data = codecs.encode_dense(delta)
    else:
        if before is not None:
            delta += before[-1]
        data = codecs.encode_sparse(layout, delta)
        kept.append(delta)
    if kept:
        with (job.folder / "residual").open("wb") as file:
            file.writelines(row.data for row in kept)
    return data


def train_apart(settings: StudySettings, cases: Cases, progress: Progress) -> Network:
    """What the same start and the same epochs give on these cases, with no federation."""
    network = first_network(settings)
    network.to(find_hardware().device)
    train_on(network, settings, cases, progress)
    return network


def train_on(network: Network, settings: StudySettings, cases: Cases, progress: Progress) -> None:
    """For all the rounds' epochs, from where the network is. With no noise: it stays here."""
    # With no shared model to stay near, the proximal term would only hold it at its start.
    training = settings.training.model_copy(update={"proximal": 0.0})
    alone = settings.model_copy(update={"training": training})
    if (centring := network.centring) and network.frozen and not centring.running_mean.any():
        features = Features(network, cases, find_hardware()).complete(progress)
        centring.running_mean.copy_(centring.directions(torch.tensor(features.values)).mean(0))
    train(network, cases, alone, range(1, training.rounds + 1), find_hardware(), progress)


@lru_cache(maxsize=1)
def study_network(settings: StudySettings, fixed: Path) -> Network:
    """The worker's one network. Each job loads its own weights into it."""
    network = Network.holding(settings, safetensors.numpy.load_file(fixed))
    network.to(find_hardware().device)
    return network
