"""DP-SGD whose unit is the patient, with all of their images."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from opacus.optimizers import DPOptimizer
from torch import Tensor

from peerward_agent.imaging.cases import Cases
from peerward_agent.learning import batches
from peerward_agent.learning.batches import Indices
from peerward_agent.learning.class_mix import ClassMix
from peerward_agent.learning.examples import FeatureExamples, ImageExamples
from peerward_agent.learning.features import Features
from peerward_agent.learning.hardware import Hardware
from peerward_agent.learning.network import Network
from peerward_agent.learning.optimiser import Optimiser
from peerward_agent.learning.privacy import gradients, summary
from peerward_agent.learning.privacy.randomness import noised, uniform
from peerward_agent.progress import Progress, unhurried
from peerward_protocol.noise import Noise, sampling, summary_multiplier

CLIP = 1.0


class PrivateSteps:
    """A network, a site's cases, and the sum of some patients' clipped gradients."""

    def __init__(
        self,
        network: Network,
        cases: Cases,
        hardware: Hardware,
        progress: Progress,
        thrift: int = 1,
    ) -> None:
        if hardware.precision == torch.float16:  # its loss scale would follow the patients
            hardware = replace(hardware, precision=torch.float32)
        # Not from the plan's seed, or one patient's absence would change the others' draws.
        rng = np.random.default_rng()
        torch.manual_seed(secrets.randbits(63))
        self.network, self.targets = network, cases.targets
        self.patients = gradients.by_patient(cases)
        self.features = None
        self._examples: ImageExamples | FeatureExamples
        if network.frozen:
            features = Features(network, cases, hardware).complete(progress, thrift)
            self.features = features.values
            self._examples = FeatureExamples(network, features, hardware.device, False, rng)
        else:
            self._examples = ImageExamples(network, cases, hardware, thrift, rng)
        self.clip = network.settings.privacy.clip or CLIP
        self.optimiser = Optimiser(network)
        self._mix = ClassMix(self.targets, network.settings.multi_label)
        network.start_training()

    def clipped_sum(self, patients: Sequence[Indices]) -> list[Tensor]:
        """For each learned tensor. No patient moves the whole by more than `clip`."""
        learned, adjustment = self.optimiser.learned, summary.adjustment(self.network)

        def loss(logits: Tensor, part: Indices) -> Tensor:
            targets = batches.to_device(self.targets[part], logits.device)
            return self._mix.loss(logits + adjustment, targets)

        if isinstance(self._examples, FeatureExamples):
            each = gradients.many_at_once(self._examples, self.network.head, loss, patients)
        else:
            each = gradients.one_by_one(self._examples, learned, loss, patients)
        clipper = DPOptimizer(
            self.optimiser.adam,
            noise_multiplier=0,  # its own noise would come from a seeded generator
            max_grad_norm=self.clip,
            expected_batch_size=None,
            loss_reduction="sum",
        )
        for rows in each:
            for tensor, row in zip(learned, rows, strict=True):
                vars(tensor)["grad_sample"] = row.nan_to_num_(0, 0, 0)
            clipper.clip_and_accumulate()
            for tensor in learned:
                vars(tensor)["grad_sample"] = None
        sums = [vars(tensor).pop("summed_grad") for tensor in learned]
        return [torch.zeros_like(t) if s is None else s for t, s in zip(learned, sums, strict=True)]


def train_privately(
    network: Network,
    cases: Cases,
    number: int,
    noise: Noise,
    hardware: Hardware,
    progress: Progress,
    thrift: int = 1,
    kept: Path | None = None,
) -> None:
    """One round. It never hurries, since where it stopped would depend on the patients."""
    progress = unhurried(progress)
    settings, steps = network.settings, PrivateSteps(network, cases, hardware, progress, thrift)
    drawn, optimiser = sampling(settings, noise.patients), steps.optimiser
    if noise.first and not network.class_mix.any():
        multiplier = summary_multiplier(settings, noise.patients, noise.multiplier)
        summary.summarise(
            network, steps.targets, steps.features, steps.patients, noise.patients, multiplier
        )
        if kept:
            summary.keep(network, kept)
    elif kept and kept.exists() and not network.class_mix.any():
        summary.repeat(network, kept)
    for taken in range(1, drawn.steps + 1):
        chosen = np.flatnonzero(uniform(len(steps.patients)) < drawn.rate)
        sums = steps.clipped_sum([steps.patients[index] for index in chosen])
        for tensor, total in zip(optimiser.learned, sums, strict=True):
            gradient = noised(total, noise.multiplier * steps.clip) / (drawn.rate * noise.patients)
            tensor.grad = torch.empty_like(tensor).copy_(gradient)  # in the tensor's memory layout
        optimiser.hold_near_start()
        optimiser.set_rate(
            (number - 1) * drawn.steps + taken, settings.training.rounds * drawn.steps
        )
        optimiser.adam.step()
        progress("Training", taken, drawn.steps)
    optimiser.adam.zero_grad()
