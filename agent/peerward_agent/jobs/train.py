"""Training jobs: one round of a study, or all its epochs on one set of cases."""

import math
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.requests import TrainedRound, TrainRound
from peerward_agent.jobs.torchrun import leading
from peerward_agent.learning.compression import compression_of
from peerward_agent.learning.features import Features
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.network import Network
from peerward_agent.learning.privacy.site_level import noised_update
from peerward_agent.learning.team import Team
from peerward_agent.learning.trainer import DivergedError, Effort, train
from peerward_agent.progress import Progress, silent
from peerward_protocol import codecs
from peerward_protocol.deltas import FLOAT, Vector
from peerward_protocol.disclosure import release
from peerward_protocol.measures import buffers_of
from peerward_protocol.plan import Blob
from peerward_protocol.records import Update
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import digest

Training = tuple[Tensor, int, float | None]
"""The delta, the samples that it counts for, and the loss if that may be told."""


def train_round(job: TrainRound, progress: Progress) -> TrainedRound:
    cases = _cases(job)
    patients = len({case.patient for case in cases})
    release(Update, patients, job.minimum_patients)  # or the whole round would be in vain
    network, started = network_at_base(job), time.perf_counter()
    training = _privately if job.plan.settings.privacy.private else _plainly
    delta, samples, loss = training(job, network, cases, progress)
    seconds = time.perf_counter() - started
    if not delta.sum().isfinite():
        raise DivergedError
    data = _encode(job, delta)
    (job.folder / "delta").write_bytes(data)
    return TrainedRound(Blob(id=digest(data), size=len(data)), samples, patients, loss, seconds)


def take_part(job: TrainRound, team: Team) -> None:
    """What each of a site's other processes does in a round."""
    with suppress(DivergedError):  # as it has in all of them
        _train(job, network_at_base(job), _cases(job), silent, team)


def network_at_base(job: TrainRound) -> Network:
    network = study_network(job.plan.settings, job.fixed)
    network.load_vector(_mapped(job.base))
    return network


def _cases(job: TrainRound) -> Cases:
    return Cases.load(job.cases).part("train").without_patients(job.excluded_patients)


def _mapped(path: Path) -> Vector:
    return np.memmap(path, FLOAT, "c")


def _train(
    job: TrainRound, network: Network, cases: Cases, progress: Progress, team: Team
) -> Effort:
    rounds, settings = range(job.round, job.round + 1), job.plan.settings
    limits = job.thrift, job.minimum_patients
    return train(network, cases, settings, rounds, find_hardware(), progress, *limits, team)


def _change(job: TrainRound, network: Network) -> Tensor:
    flat = network.flat()
    return flat.sub_(torch.from_numpy(_mapped(job.base)).to(flat.device))


def _plainly(job: TrainRound, network: Network, cases: Cases, progress: Progress) -> Training:
    with leading(job) as team:
        effort = _train(job, network, cases, progress, team)
    return _change(job, network), math.ceil(effort.share * len(cases)), effort.loss


def _privately(job: TrainRound, network: Network, cases: Cases, progress: Progress) -> Training:
    """Compression and momentum come afterwards, and see only what has its noise already."""
    privacy, noise = job.plan.settings.privacy, job.noise
    if noise is None:
        raise ValueError("a private round was not told its noise")
    if privacy.level == "patient":
        from peerward_agent.learning.privacy.patient_level import train_privately

        hardware, kept = find_hardware(), job.summary
        train_privately(network, cases, job.round, noise, hardware, progress, job.thrift, kept)
        return _change(job, network), noise.patients, None
    delta = torch.zeros(job.plan.layout.size)
    with suppress(DivergedError):  # failing would tell of the data, with no noise
        delta, _, _ = _plainly(job, network, cases, progress)
    noised = noised_update(privacy, job.plan.layout, _mapped(job.base), delta.cpu().numpy(), noise)
    return torch.from_numpy(noised), noise.patients, None


def _encode(job: TrainRound, delta: Tensor) -> bytes:
    """The update. The residual file keeps the momentum, and then what compression left out.

    Momentum is linear, so the mean of the sites' own is what a server would have kept.
    """
    settings, layout = job.plan.settings, job.plan.layout
    before = None
    if job.residual:
        before = torch.from_numpy(_mapped(job.residual)).view(-1, layout.size).to(delta.device)
    kept = []
    if momentum := settings.training.outer_momentum:
        if before is not None:
            delta.add_(before[0], alpha=momentum)
        kept.append(np.where(buffers_of(layout)[0], 0, delta.cpu().numpy()))
    if compress := compression_of(settings):
        data, left_out = compress(layout, delta if before is None else delta.add_(before[-1]))
        kept.append(left_out)
    else:
        data = codecs.encode_dense(delta.cpu().numpy())
    if kept:
        (path := job.folder / "residual").touch()
        with path.open("r+b") as file:  # it may be an outdated one, of the same size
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
