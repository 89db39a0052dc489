"""Running a model on cases, and scoring it on labelled ones."""

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.model_file import ModelFile
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.inference import probabilities
from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress
from peerward_agent.report.scores import score
from peerward_protocol.errors import InputError


def open_network(model: ModelFile) -> Network:
    network = Network(model.about.settings)
    if missing := [t.name for t in network.layout.tensors if t.name not in model.tensors]:
        raise InputError(f"The model lacks the tensor {missing[0]!r}. Export it again.")
    network.load_tensors(model.tensors)
    network.to(find_hardware().device)
    return network


def predict(
    network: Network, cases: Cases, multi_label: bool, progress: Progress
) -> NDArray[np.float32]:
    return probabilities(network, cases, multi_label, find_hardware(), progress)


def evaluate(
    network: Network, cases: Cases, multi_label: bool, progress: Progress
) -> dict[str, float | None]:
    return score(cases.targets, predict(network, cases, multi_label, progress), multi_label)
