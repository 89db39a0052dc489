"""The processes that train as one site, each on its part of every batch."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from peerward_agent.learning.network import Network
from peerward_agent.progress import Progress, TimeUp

Part = TypeVar("Part")


class Team:
    """A team of one."""

    rank, size = 0, 1

    def deal(self, network: Network, parts: Sequence[Part]) -> Iterator[tuple[Part, bool]]:
        """The parts that this process takes, and whether each counts."""
        return ((part, True) for part in parts)

    def logits(self, network: Network, images: Tensor, slices: NDArray[np.int64]) -> Tensor:
        return network.logits(images, slices)

    def total(self, value: Tensor) -> Tensor:
        return value

    def in_step(self, progress: Progress) -> Progress:
        """Progress that says to all at the same step that time is up."""
        return progress

    def disband(self) -> None:
        """Let go of the network and the other processes."""


ALONE = Team()


class ProcessGroup(Team):
    """The processes of `torch.distributed`'s default group. The first is the site's worker."""

    def __init__(self) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()
        self._parallel = lru_cache(maxsize=1)(_in_parallel)

    def deal(self, network: Network, parts: Sequence[Part]) -> Iterator[tuple[Part, bool]]:
        """Gradients are exchanged after the last part, so a process with none goes through one."""
        own = parts[self.rank :: self.size]
        for left, part in zip(range(len(own), -1, -1), own or parts[:1], strict=False):
            with self._parallel(network).no_sync() if left > 1 else nullcontext():
                yield part, bool(own)

    def logits(self, network: Network, images: Tensor, slices: NDArray[np.int64]) -> Tensor:
        logits: Tensor = self._parallel(network)(images, slices)
        return logits

    def total(self, value: Tensor) -> Tensor:
        distributed.all_reduce(value)
        return value

    def in_step(self, progress: Progress) -> Progress:
        def report(step: str, done: int, total: int) -> None:
            time_up = torch.zeros(1)  # on the host, so that no GPU is waited for
            try:
                progress(step, done, total)
            except TimeUp:
                time_up += 1
            distributed.broadcast(time_up, 0)
            if time_up:
                raise TimeUp

        return report

    def disband(self) -> None:
        self._parallel.cache_clear()


class _Logits(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.module, self.forward = network.module, network.logits


def _in_parallel(network: Network) -> DistributedDataParallel:
    """Each process has loaded the same base. Some of timm's networks have unused tensors."""
    return DistributedDataParallel(_Logits(network), init_sync=False, find_unused_parameters=True)
