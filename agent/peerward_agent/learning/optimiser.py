"""The plan's optimiser, on the tensors that learn."""

import torch

from peerward_agent.learning.network import Network
from peerward_agent.learning.rates import parameter_groups, rate_at, rectification
from peerward_protocol.settings import TrainingSettings


class Optimiser:
    def __init__(self, network: Network, training: TrainingSettings | None = None) -> None:
        self._training = training = training or network.settings.training
        self.learned = [tensor for tensor in network.module.parameters() if tensor.requires_grad]
        groups = [{"params": self.learned, "boost": 1}]
        if network.settings.model.train == "all":
            groups = parameter_groups(network.module)
        kind = torch.optim.AdamW if training.optimiser == "adamw" else torch.optim.Adam
        self.adam = kind(groups, fused=True)
        self._anchors = [(t, t.detach().clone()) for t in self.learned if training.proximal]

    def set_rate(self, step: int, steps: int) -> None:
        """For this step, counted from one, of so many in the whole study."""
        rate = self._training.learning_rate * rate_at((step - 0.5) / steps)
        if self._training.optimiser == "radam":
            rate *= rectification(step)
        for group in self.adam.param_groups:
            group["lr"] = rate * group["boost"]

    @torch.no_grad()
    def hold_near_start(self, scaler: torch.GradScaler | None = None) -> None:
        """Add the gradient of FedProx's term. To DDP, a backward pass would use every tensor."""
        for tensor, start in self._anchors:
            if tensor.grad is not None:
                pull = self._training.proximal * (tensor - start)
                tensor.grad += scaler.scale(pull) if scaler else pull
