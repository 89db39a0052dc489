"""Running a model on cases, and telling whether it should have been asked at all."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.model_file import ModelFile
from peerward_agent.learning import likeness
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.inference import probabilities
from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress
from peerward_agent.report.predictions import Predictions
from peerward_protocol.errors import PeerwardError


class NoAnswerError(PeerwardError):
    def __init__(self) -> None:
        super().__init__("The model's output is not a number: its weights are damaged.")


def open_network(model: ModelFile) -> Network:
    network = Network.holding(model.about.settings, model.tensors)
    network.require((tensor.name for tensor in network.layout.tensors), model.tensors)
    network.to(find_hardware().device)
    return network


def predict(
    network: Network, cases: Cases, multi_label: bool, progress: Progress, exact: bool = False
) -> Predictions:
    """The model's raw output, to which a calibration can be applied.

    `exact` is for what a person reads: 16 bits can move a probability by 0.03.
    """
    hardware = replace(find_hardware(), precision=torch.float32) if exact else find_hardware()
    chances = probabilities(network, cases, multi_label, hardware, progress)
    if not np.isfinite(chances).all():
        raise NoAnswerError
    return Predictions.of(cases, chances, multi_label)


def unlike_training(network: Network, cases: Cases) -> NDArray[np.bool]:
    """Which cases deserve the warning `cautions.UNLIKE`."""
    return likeness.distances(network.profile, cases) > likeness.LIMIT
