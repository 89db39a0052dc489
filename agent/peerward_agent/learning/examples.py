"""What the trainer draws its batches from: augmented images, or a frozen backbone's features."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from peerward_agent.imaging.cases import Cases
from peerward_agent.learning import batches
from peerward_agent.learning.batches import Indices
from peerward_agent.learning.features import Features
from peerward_agent.learning.hardware import Hardware
from peerward_agent.learning.network import Network
from peerward_agent.learning.smote import oversample
from peerward_agent.learning.team import ALONE, Team


class ImageExamples:
    share = 1.0

    def __init__(
        self,
        network: Network,
        cases: Cases,
        hardware: Hardware,
        thrift: int,
        rng: np.random.Generator,
        team: Team = ALONE,
    ) -> None:
        self._network, self._cases, self._hardware = network, cases, hardware
        self._thrift, self._rng, self._team = thrift, rng, team
        self.targets = cases.targets

    def logits(self, batch: Indices) -> Iterator[tuple[Indices, Tensor]]:
        """Of this process's parts. A case is varied alike however the batch is parted."""
        network, team = self._network, self._team
        least = 1 if network.settings.head.batch_norm == "none" else 2
        parts = batches.passes(self._cases, batch, self._thrift * team.size, least)
        variations = batches.draw_variations(len(batch), self._rng)
        varied = zip(parts, np.array_split(variations, len(parts), axis=1), strict=True)
        for (part, drawn), counts in team.deal(network, list(varied)):
            images, slices = batches.load(self._cases, part, self._hardware.device)
            images = batches.augment(images, slices, drawn)
            with self._hardware.autocast():
                logits = team.logits(network, images, slices)
            yield (part, logits) if counts else (part[:0], logits[:0])

    def patients(self, batch: Indices) -> Iterator[str]:
        return (self._cases[index].patient for index in batch.tolist())


class FeatureExamples:
    """The cases whose features are ready, and after them any that SMOTE made up."""

    def __init__(
        self,
        network: Network,
        features: Features,
        device: torch.device,
        smote: bool,
        rng: np.random.Generator,
    ) -> None:
        self._network, self._device = network, device
        self._cases = features.cases.select(np.flatnonzero(features.ready).tolist())
        self.share = len(self._cases) / len(features.cases)
        self._values, self.targets = features.values[features.ready], self._cases.targets
        if smote:
            self._values, self.targets = oversample(self._values, self.targets, rng)

    def logits(self, batch: Indices) -> Iterator[tuple[Indices, Tensor]]:
        yield batch, self._network.classify(batches.to_device(self._values[batch], self._device))

    def patients(self, batch: Indices) -> Iterator[str]:
        return (self._cases[index].patient for index in batch[batch < len(self._cases)].tolist())
