"""A network's probabilities for cases."""

import numpy as np
import torch
from numpy.typing import NDArray

from peerward_agent.imaging.cases import Cases
from peerward_agent.learning import batches
from peerward_agent.learning.hardware import Hardware
from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress

BATCH = 32


@torch.inference_mode()
def probabilities(
    network: Network, cases: Cases, multi_label: bool, hardware: Hardware, progress: Progress
) -> NDArray[np.float32]:
    network.module.eval()
    rows = [torch.empty(0, len(cases.classes), device=hardware.device)]
    for start in range(0, len(cases), BATCH):
        progress("Predicting", start, len(cases))
        for part in batches.passes(cases, np.arange(start, min(start + BATCH, len(cases)))):
            with hardware.autocast():
                rows.append(network.logits(*batches.load(cases, part, hardware.device)))
    logits = torch.cat(rows)
    return (logits.sigmoid() if multi_label else logits.softmax(1)).cpu().numpy()
