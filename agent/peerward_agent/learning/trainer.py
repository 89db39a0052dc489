"""The one training loop: for a round, and for the alone and pooled models beside it."""

import math
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch

from peerward_agent.imaging.cases import Cases
from peerward_agent.learning import batches, likeness
from peerward_agent.learning.class_mix import ClassMix
from peerward_agent.learning.examples import FeatureExamples, ImageExamples
from peerward_agent.learning.features import Features
from peerward_agent.learning.hardware import Hardware
from peerward_agent.learning.network import Network
from peerward_agent.learning.optimiser import Optimiser
from peerward_agent.learning.team import ALONE, Team
from peerward_agent.progress import Progress, TimeUp
from peerward_protocol.errors import PeerwardError
from peerward_protocol.settings import StudySettings


class DivergedError(PeerwardError):
    def __str__(self) -> str:
        return "Training diverged. Propose the study with a lower learning_rate."


@dataclass(frozen=True)
class Effort:
    loss: float
    """The mean of the last epoch."""
    share: float
    """Of the steps that were due."""


def train(
    network: Network,
    cases: Cases,
    settings: StudySettings,
    rounds: range,
    hardware: Hardware,
    progress: Progress,
    thrift: int = 1,
    minimum_patients: int = 0,
    team: Team = ALONE,
) -> Effort:
    """Train for these rounds' epochs, or until time is up and enough patients have been met."""
    training, device = settings.training, hardware.device
    rng = np.random.default_rng([training.seed, rounds.start, len(cases)])
    torch.manual_seed(int(rng.integers(2**63)) + team.rank)
    progress = team.in_step(progress)
    examples: ImageExamples | FeatureExamples
    if network.frozen:
        features = _extract(Features(network, cases, hardware), progress, thrift, minimum_patients)
        examples = FeatureExamples(network, features, device, training.smote, rng)
    else:
        examples = ImageExamples(network, cases, hardware, thrift, rng, team)
    if not settings.privacy.private:
        network.profile.copy_(likeness.profile(cases))
    targets = examples.targets
    mix = ClassMix(targets, settings.multi_label, training.label_smoothing)
    adjustment = batches.to_device(mix.adjustment, device)
    optimiser = Optimiser(network, training)
    scaler = torch.GradScaler(device.type, 2.0**10, enabled=hardware.precision == torch.float16)
    # Equal batches: a last one of a case or two would upset batch norm.
    steps = max(1, min(math.ceil(len(targets) / training.batch_size), len(targets) // 2))
    first, end = ((number - 1) * training.local_epochs for number in (rounds.start, rounds.stop))
    network.start_training()
    total, seen, all_steps = torch.zeros((), device=device), 0, (end - first) * steps
    epochs = (np.array_split(mix.epoch(rng), steps) for _ in range(first, end))
    met: set[str] = set()
    for taken, batch in enumerate(chain.from_iterable(epochs), start=1):
        if (taken - 1) % steps == 0:
            total, seen = torch.zeros_like(total), 0
        optimiser.set_rate(first * steps + taken, training.rounds * training.local_epochs * steps)
        optimiser.adam.zero_grad()
        for part, logits in examples.logits(batch):
            loss = mix.loss(logits + adjustment, batches.to_device(targets[part], device))
            scaler.scale(loss * (team.size / len(batch))).backward()  # a team takes the mean
            total += loss.detach()
        optimiser.hold_near_start(scaler)
        scaler.step(optimiser.adam)
        scaler.update()
        seen += len(batch)
        met.update(examples.patients(batch))
        try:
            progress("Training", taken, all_steps)
        except TimeUp:
            if len(met) >= minimum_patients:
                break
    optimiser.adam.zero_grad()
    mean_loss = float(team.total(total)) / seen
    if not math.isfinite(mean_loss):
        raise DivergedError
    return Effort(mean_loss, examples.share * taken / all_steps)


def _extract(features: Features, progress: Progress, thrift: int, minimum: int) -> Features:
    """If time runs out, this round makes do with the cases so far, and the next one goes on."""
    for done in features.compute(thrift):
        try:
            progress("Computing features", done, len(features.cases))
        except TimeUp:
            ready = features.cases.select(np.flatnonzero(features.ready).tolist())
            if len({case.patient for case in ready}) >= max(2, minimum):
                break
    return features
