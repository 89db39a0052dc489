"""A timm network without its classifier, and the features that it gives an image."""

import difflib
from typing import Any

import safetensors
import timm
import torch
from timm.models.vgg import VGG
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings

BLOCKS_READ = 4


def make_backbone(settings: StudySettings, pretrained: bool | str) -> tuple[Any, int]:
    """The network, and how many features it gives an image."""
    module = _create(settings, pretrained)
    if settings.head.reads == "blocks":
        if not isinstance(module, VisionTransformer):
            raise InputError(
                f'head.reads = "blocks" needs a plain vision transformer, which'
                f' {settings.model.backbone} is not. Set head.reads = "last".'
            )
        return module, len(_blocks(module)) * (1 + module.has_class_token) * module.embed_dim
    if isinstance(module, VGG) and settings.head.hidden:
        # The head's hidden layer stands in for VGG's own two, which are nine tenths of its size.
        module.add_module("pre_logits", nn.Identity())
        return module, module.num_features
    return module, module.head_hidden_size


def block_features(module: Any, inputs: Tensor) -> Tensor:
    """The class token and the mean patch, at each quarter of a transformer's depth.

    The last block has specialised in photographs. The earlier ones still hold the lungs' texture.
    """
    read = module.forward_intermediates(
        inputs,
        _blocks(module),
        return_prefix_tokens=True,
        norm=True,
        output_fmt="NLC",
        intermediates_only=True,
        output_dict=True,
    )
    parts = [patches.float().mean(1) for patches in read["image_intermediates"]]
    if module.has_class_token:
        parts += [tokens[:, 0].float() for tokens in read["image_intermediates_prefix"]]
    return torch.cat(parts, dim=1)


def _blocks(module: Any) -> list[int]:
    depth = len(module.blocks)
    return sorted({(depth * (step + 1) - 1) // BLOCKS_READ for step in range(BLOCKS_READ)})


def _create(settings: StudySettings, pretrained: bool | str) -> Any:
    name = settings.model.backbone
    options: dict[str, Any] = {"num_classes": 0}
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
