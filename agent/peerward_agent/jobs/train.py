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
    network = _network(settings, job.fixed)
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
    if settings.exchange.compression == "none":
        data = codecs.encode_dense(delta)
    else:
        if job.residual:
            delta += np.memmap(job.residual, codecs.FLOAT, "r")
        data = codecs.encode_sparse(job.plan.layout, delta)
        (job.folder / "residual").write_bytes(delta.data)
    (job.folder / "delta").write_bytes(data)
    blob, samples = Blob(id=digest(data), size=len(data)), math.ceil(effort.share * len(cases))
    return TrainedRound(blob, samples, patients, effort.loss, seconds)


def train_apart(settings: StudySettings, cases: Cases, progress: Progress) -> Network:
    """What the same start and the same epochs give on these cases, with no federation."""
    network, hardware = first_network(settings), find_hardware()
    network.to(hardware.device)
    train(network, cases, settings, range(1, settings.training.rounds + 1), hardware, progress)
    return network


@lru_cache(maxsize=1)
def _network(settings: StudySettings, fixed: Path) -> Network:
    network = Network(settings)
    network.load_tensors(safetensors.numpy.load_file(fixed))
    network.to(find_hardware().device)
    return network
