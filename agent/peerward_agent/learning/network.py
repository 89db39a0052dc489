"""A backbone and a head that classify cases, and the flat vector of them that sites share."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from peerward_agent.learning import attention_kernel, likeness
from peerward_agent.learning.backbone import block_features, make_backbone
from peerward_agent.learning.head import make_head, scale
from peerward_agent.learning.lora import add_adapters
from peerward_agent.learning.privacy.centring import Centring
from peerward_agent.learning.privacy.site_level import CLIP_BOUND, LEVEL
from peerward_agent.learning.undrawn import Undrawn
from peerward_protocol import plan
from peerward_protocol.deltas import Vector
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings

_MEASURED = ("running_mean", "running_var")
_HEAD = "case_head"
_PROFILE, _CLASS_MIX = "input_profile", "class_mix"


class Network:
    def __init__(self, settings: StudySettings, *, pretrained: bool | str = False) -> None:
        self.settings = settings
        backbone, self.width = make_backbone(settings, pretrained)
        self.backbone: Any = backbone
        # Our tensors hang on timm's module, so that its own keep their names in an exported file.
        self.module: nn.Module = backbone
        self.module.requires_grad_(settings.model.train == "all")
        if settings.model.train == "lora":
            add_adapters(self.module, settings.model)
        self.head = make_head(settings.head, self.width, len(settings.classes))
        if pretrained and settings.training.gentle:
            # A random last layer would outweigh what many such steps learn.
            for parameter in self.head.get_submodule("out").parameters():
                nn.init.zeros_(parameter)
        self.centring = None
        if settings.privacy.private and settings.head.batch_norm != "none":
            self.head.norm = self.centring = Centring(self.width)
        self.module.add_module(_HEAD, self.head)
        # Stored with the weights, so that another version of timm cannot change them.
        for name in "mean", "std":
            values = torch.tensor(backbone.pretrained_cfg[name], dtype=torch.float32)
            self.module.register_buffer(f"input_{name}", values.view(1, -1, 1, 1))
        self.module.register_buffer(_PROFILE, torch.zeros(2, likeness.TRAITS))
        if settings.privacy.level == "patient":
            self.module.register_buffer(_CLASS_MIX, torch.zeros(2, len(settings.classes)))
        if settings.privacy.level == "site":
            self.module.register_buffer(CLIP_BOUND, torch.full((1,), LEVEL))
        learned = {name for name, tensor in self.module.named_parameters() if tensor.requires_grad}
        learning = "" if self._measures_backbone else _HEAD
        self.layout = plan.Layout(
            tensors=tuple(
                plan.Tensor(name=name, shape=tuple(tensor.shape), buffer=name not in learned)
                for name, tensor in sorted(self._tensors().items())
                if name in learned
                or name in (_PROFILE, _CLASS_MIX, CLIP_BOUND)
                or (name.startswith(learning) and name.endswith(_MEASURED))
            )
        )

    @classmethod
    def holding(cls, settings: StudySettings, tensors: Mapping[str, NDArray[Any]]) -> Self:
        """The fixed tensors must all be given. Any others that are not start at zero."""
        with Undrawn():
            network = cls(settings)
        network.require(network.fixed(), tensors)
        own = network._tensors()
        for name in {tensor.name for tensor in network.layout.tensors} - tensors.keys():
            own[name].zero_()
        network.load_tensors(tensors)
        return network

    @staticmethod
    def require(names: Iterable[str], tensors: Mapping[str, NDArray[Any]]) -> None:
        if missing := [name for name in names if name not in tensors]:
            raise InputError(f"The model lacks the tensor {missing[0]!r}. Export it again.")

    @property
    def frozen(self) -> bool:
        """Whether an image's features never change."""
        return self.settings.model.train == "head"

    @property
    def profile(self) -> Tensor:
        """What kind of image it was trained on. See `likeness`."""
        return self.module.get_buffer(_PROFILE)

    @property
    def class_mix(self) -> Tensor:
        """Under patient-level privacy: how often each class is present, and how often absent."""
        return self.module.get_buffer(_CLASS_MIX)

    @property
    def _measures_backbone(self) -> bool:
        """Batch-norm statistics come straight from patients, so a private study's never change."""
        return self.settings.model.train == "all" and not self.settings.privacy.private

    @cached_property
    def fingerprint(self) -> str:
        """Equal for frozen networks that give the same features, whatever their heads."""
        head = self.settings.head
        kind = self.settings.model.backbone, head.reads, head.scaling
        hashed = hashlib.sha256(ascii(kind).encode())
        for name, values in sorted(self.fixed().items()):
            if not name.startswith(_HEAD):
                hashed.update(values.data)
        return hashed.hexdigest()

    def start_training(self) -> None:
        """A backbone that does not learn keeps its batch-norm statistics too."""
        self.module.train(self._measures_backbone)
        self.head.train()

    def to(self, device: torch.device) -> None:
        self.module.to(device)
        for tensor in self.module.parameters():
            if tensor.ndim == 4:
                tensor.data = tensor.data.to(memory_format=torch.channels_last)

    def inputs(self, images: Tensor) -> Tensor:
        """What the backbone expects, from grey images in [0, 1]."""
        mean, std = self.module.get_buffer("input_mean"), self.module.get_buffer("input_std")
        return ((images - mean) / std).contiguous(memory_format=torch.channels_last)

    def pool(self, maps: Tensor) -> Tensor:
        """One row of features an image, from the backbone's last maps."""
        return scale(self.settings.head, self.backbone.forward_head(maps, pre_logits=True))

    def image_features(self, images: Tensor) -> Tensor:
        with attention_kernel.quickest(self.backbone, images):
            if (head := self.settings.head).reads != "last":
                return scale(head, block_features(self.backbone, self.inputs(images), head.reads))
            return self.pool(self.backbone.forward_features(self.inputs(images)))

    def features(self, images: Tensor, slices: NDArray[np.int64]) -> Tensor:
        """One row a case: the mean over its slices."""
        features = self.image_features(images)
        if len(slices) == len(features):
            return features
        return torch.stack([case.mean(0) for case in features.split(slices.tolist())])

    def classify(self, features: Tensor) -> Tensor:
        """In float32, as the head is small and its batch norm magnifies rounding."""
        with torch.autocast(features.device.type, enabled=False):
            logits: Tensor = self.head(features)
        return logits

    def logits(self, images: Tensor, slices: NDArray[np.int64]) -> Tensor:
        return self.classify(self.features(images, slices))

    def flat(self) -> Tensor:
        """The vector, on the network's device."""
        flat = torch.empty(self.layout.size, device=self.profile.device)
        for tensor, part in self._parts(flat):
            part.copy_(tensor)
        return flat

    def vector(self) -> Vector:
        return self.flat().cpu().numpy()

    def load_vector(self, vector: Vector) -> None:
        for tensor, part in self._parts(torch.from_numpy(vector)):
            tensor.copy_(part)
        self._mend_variances()

    def fixed(self) -> dict[str, NDArray[Any]]:
        """The tensors that no round changes."""
        shared = {tensor.name for tensor in self.layout.tensors}
        rest = {name: t for name, t in self._tensors().items() if name not in shared}
        return {name: tensor.cpu().contiguous().numpy() for name, tensor in rest.items()}

    def load_tensors(self, tensors: Mapping[str, NDArray[Any]]) -> None:
        own = self._tensors()
        vars(self).pop("fingerprint", None)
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

    def _parts(self, flat: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        own, shared = self._tensors(), self.layout.tensors
        parts = flat.split([tensor.size for tensor in shared])
        for tensor, part in zip(shared, parts, strict=True):
            yield own[tensor.name], part.view(tensor.shape)

    def _mend_variances(self) -> None:
        """Rounding in the mix can leave a variance of zero just below it."""
        for name, buffer in self.module.named_buffers():
            if name.endswith("running_var"):
                buffer.clamp_(min=0)
