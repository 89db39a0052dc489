"""A timm backbone that classifies cases, and its tensors as the flat vector that sites share."""

import difflib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import safetensors
import timm
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from peerward_protocol import plan
from peerward_protocol.codecs import Vector
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings

_MEASURED = ("running_mean", "running_var")


class Network:
    def __init__(self, settings: StudySettings, *, pretrained: bool | str = False) -> None:
        self.module = _create(settings, pretrained)
        config: Any = self.module.pretrained_cfg
        # Stored with the weights, so that another version of timm cannot change them.
        for name in "mean", "std":
            values = torch.tensor(config[name], dtype=torch.float32).view(1, -1, 1, 1)
            self.module.register_buffer(f"input_{name}", values)
        learned = dict(self.module.named_parameters())
        self.layout = plan.Layout(
            tensors=tuple(
                plan.Tensor(name=name, shape=tuple(tensor.shape), buffer=name not in learned)
                for name, tensor in sorted(self._tensors().items())
                if name in learned or name.endswith(_MEASURED)
            )
        )

    def to(self, device: torch.device) -> None:
        self.module.to(device)
        for tensor in self.module.parameters():
            if tensor.ndim == 4:
                tensor.data = tensor.data.to(memory_format=torch.channels_last)

    def logits(self, images: Tensor, slices: NDArray[np.int64]) -> Tensor:
        """One row a case, from grey images in [0, 1].

        The head is linear, so the mean of a volume's logits is the head of its mean features.
        """
        mean, std = self.module.get_buffer("input_mean"), self.module.get_buffer("input_std")
        inputs = ((images - mean) / std).contiguous(memory_format=torch.channels_last)
        logits: Tensor = self.module(inputs).float()
        if len(slices) == len(logits):
            return logits
        return torch.stack([case.mean(0) for case in logits.split(slices.tolist())])

    def vector(self) -> Vector:
        vector = np.empty(self.layout.size, dtype=np.float32)
        for tensor, part in self._parts(vector):
            part.copy_(tensor)
        return vector

    def load_vector(self, vector: Vector) -> None:
        for tensor, part in self._parts(vector):
            tensor.copy_(part)
        self._mend_variances()

    def fixed(self) -> dict[str, NDArray[Any]]:
        """The tensors that no round changes."""
        shared = {tensor.name for tensor in self.layout.tensors}
        rest = {name: t for name, t in self._tensors().items() if name not in shared}
        return {name: tensor.cpu().contiguous().numpy() for name, tensor in rest.items()}

    def load_tensors(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        own = self._tensors()
        for name, values in tensors.items():
            if name not in own or own[name].shape != values.shape:
                raise InputError(
                    f"The model's tensor {name!r} does not fit this machine's version of the"
                    " network. Install the version of timm that the model was made with."
                )
            own[name].copy_(torch.tensor(values))
        self._mend_variances()

    def _tensors(self) -> dict[str, Tensor]:
        """Tied tensors appear once, under their first name."""
        first: dict[int, tuple[str, Tensor]] = {}
        for name, tensor in self.module.state_dict(keep_vars=True).items():
            first.setdefault(id(tensor), (name, tensor.detach()))
        return dict(first.values())

    def _parts(self, vector: Vector) -> Iterator[tuple[Tensor, Tensor]]:
        own, shared = self._tensors(), self.layout.tensors
        parts = torch.from_numpy(vector).split([tensor.size for tensor in shared])
        for tensor, part in zip(shared, parts, strict=True):
            yield own[tensor.name], part.view(tensor.shape)

    def _mend_variances(self) -> None:
        """Rounding in the mix can leave a variance of zero just below it."""
        for name, buffer in self.module.named_buffers():
            if name.endswith("running_var"):
                buffer.clamp_(min=0)


def _create(settings: StudySettings, pretrained: bool | str) -> nn.Module:
    name = settings.model.backbone
    options: dict[str, Any] = {"num_classes": len(settings.classes)}
    config = _configuration_of(name)
    if config is not None and config.fixed_input_size:
        options["img_size"] = settings.model.image_size
    if isinstance(pretrained, str):
        options["pretrained_cfg_overlay"] = {"file": pretrained, "custom_load": False}
    try:
        module = timm.create_model(name, pretrained=bool(pretrained), **options)
        if isinstance(pretrained, str):
            _require_all_but_the_head(module, pretrained)
        return module
    except Exception as error:  # timm and the hub's client raise all kinds
        reason = str(error).strip().partition("\n")[0]
        if isinstance(pretrained, str):
            raise InputError(f"{pretrained} does not hold weights for {name}: {reason}") from error
        if pretrained:
            raise InputError(
                f"The pretrained weights of {name} could not be loaded: {reason}\nWithout access"
                " to huggingface.co, set model.pretrained to the path of a safetensors file."
            ) from error
        raise InputError(f"{name} cannot be built with these settings: {reason}") from error


def _require_all_but_the_head(module: Any, file: str) -> None:
    """Once it has dropped the head, timm leaves whatever else is missing at random."""
    head = module.pretrained_cfg.get("classifier") or ()
    with safetensors.safe_open(file, "numpy") as weights:
        given = set(weights.keys())
    for name, _ in module.named_parameters():
        if name not in given and not name.startswith(head):
            raise ValueError(f"it has no tensor {name!r}.")


def _configuration_of(name: str) -> Any:
    try:
        if timm.is_model(name):
            return timm.get_pretrained_cfg(name)
    except RuntimeError:  # a known architecture with an unknown tag
        pass
    known = timm.list_models() + timm.list_pretrained()
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f' Did you mean "{nearest[0]}"?' if nearest else ""
    raise InputError(f'timm {timm.__version__} has no model "{name}".{hint}')
