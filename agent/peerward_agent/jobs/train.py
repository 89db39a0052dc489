"""Training jobs: one round of a study, or all its epochs on one set of cases."""

import math
import time
from functools import lru_cache
from pathlib import Path

import numpy as np
import safetensors.numpy

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.requests import TrainedRound, TrainRound
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.network import Network
from peerward_agent.learning.trainer import DivergedError, train
from peerward_agent.progress import Progress
from peerward_protocol import codecs
from peerward_protocol.disclosure import release
from peerward_protocol.plan import Blob
from peerward_protocol.records import Update
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import digest


def train_round(job: TrainRound, progress: Progress) -> TrainedRound:
    settings = job.plan.settings
    cases = Cases.load(job.cases).part("train").without_patients(job.excluded_patients)
    patients = len({case.patient for case in cases})
    release(Update, patients, job.minimum_patients)  # or the whole round would be in vain
    network = study_network(settings, job.fixed)
    base = np.fromfile(job.base, codecs.FLOAT)
    network.load_vector(base)
    started = time.perf_counter()
    rounds = range(job.round, job.round + 1)
    effort = train(
        network,
        cases,
        settings,
        rounds,
        find_hardware(),
        progress,
        job.thrift,
        job.minimum_patients,
    )
    seconds = time.perf_counter() - started
    delta = network.vector()
    delta -= base
    if not np.isfinite(delta).all():
        raise DivergedError
    data = _encode(job, delta)
    (job.folder / "delta").write_bytes(data)
    blob, samples = Blob(id=digest(data), size=len(data)), math.ceil(effort.share * len(cases))
    return TrainedRound(blob, samples, patients, effort.loss, seconds)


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
    # A head or adapters are small already, and learn badly from a hundredth of their changes.
    whole = settings.exchange.compression == "none" or settings.privacy.secure_aggregation
    if whole or settings.model.train != "all":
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
    """For all the rounds' epochs, from where the network is."""
    # With no shared model to stay near, the proximal term would only hold it at its start.
    training = settings.training.model_copy(update={"proximal": 0.0})
    alone = settings.model_copy(update={"training": training})
    train(network, cases, alone, range(1, training.rounds + 1), find_hardware(), progress)


@lru_cache(maxsize=1)
def study_network(settings: StudySettings, fixed: Path) -> Network:
    """The worker's one network. Each job loads its own weights into it."""
    network = Network.holding(settings, safetensors.numpy.load_file(fixed))
    network.to(find_hardware().device)
    return network
