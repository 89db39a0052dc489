"""A network's probabilities for cases."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from peerward_agent.imaging.cases import Cases
from peerward_agent.learning import batches
from peerward_agent.learning.features import Features
from peerward_agent.learning.hardware import Hardware
from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress


@torch.inference_mode()
def probabilities(
    network: Network, cases: Cases, multi_label: bool, hardware: Hardware, progress: Progress
) -> NDArray[np.float32]:
    network.module.eval()
    features = Features(network, cases, hardware).complete(progress, step="Predicting")
    logits = network.classify(batches.to_device(features.values, hardware.device))
    return as_probabilities(logits, multi_label).cpu().numpy()


def as_probabilities(logits: Tensor, multi_label: bool) -> Tensor:
    return logits.sigmoid() if multi_label else logits.softmax(1)
