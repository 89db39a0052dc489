"""Linear layers in float32 on a processor, by oneDNN."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class LinearByOneDnn(TorchFunctionMode):
    """PyTorch gives them to Intel's MKL, which runs at half the speed on AMD's processors.

    For inference with no autocast.
    """

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.linear and args[0].is_cpu and torch.backends.mkldnn.is_available():
            return func(args[0].to_mkldnn(), *args[1:], **kwargs).to_dense()
        return func(*args, **kwargs)
