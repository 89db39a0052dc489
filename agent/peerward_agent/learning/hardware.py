"""The device and the precision, chosen by what this machine has."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache

import torch

from peerward_agent.learning.one_dnn import LinearByOneDnn
from peerward_agent.startup import reuse_freed_memory

BATCH = 32
GPU_PIXELS = 128 * 224**2
CPU_PIXELS = 8 * 224**2
"""A processor is a fifth faster on batches whose activations stay in its cache."""


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: torch.dtype

    def autocast(self) -> torch.autocast:
        mixed = self.precision != torch.float32
        return torch.autocast(self.device.type, self.precision if mixed else None, enabled=mixed)

    @contextmanager
    def inference(self) -> Iterator[None]:
        exact = self.precision == torch.float32
        with torch.inference_mode(), LinearByOneDnn() if exact else self.autocast():
            yield

    def batch_size(self, image_size: int) -> int:
        """How many images to take at once, where the result does not depend on it."""
        if self.device.type != "cpu":
            return max(4, GPU_PIXELS // image_size**2)
        return min(BATCH, max(4, CPU_PIXELS // image_size**2))


@cache
def find_hardware() -> Hardware:
    """Emulated bf16 is slower than float32, so it is used only where it is native."""
    if _take_card():
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False  # or float32 would have only fp16's digits
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return Hardware(torch.device("cuda"), torch.bfloat16 if native else torch.float16)
    if torch.backends.mps.is_available():
        return Hardware(torch.device("mps"), torch.float32)
    reuse_freed_memory()
    native = torch.cpu._is_avx512_bf16_supported()
    return Hardware(torch.device("cpu"), torch.bfloat16 if native else torch.float32)


def _take_card() -> bool:
    """PyTorch also offers cards that are too old for its build, and warns of them."""
    if not torch.cuda.is_available():
        return False
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))  # from torchrun
    try:
        return bool(torch.ones(1, device="cuda"))
    except RuntimeError as error:
        if "no kernel image" not in str(error):
            raise
        return False
