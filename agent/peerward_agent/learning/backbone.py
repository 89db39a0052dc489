"""A timm network without its classifier, and the features that it gives an image."""

import difflib
import math
from typing import Any

import safetensors
import timm
import torch
from timm.models.vgg import VGG
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings


def make_backbone(settings: StudySettings, pretrained: bool | str) -> tuple[Any, int]:
    """The network, and how many features it gives an image."""
    module = _create(settings, pretrained)
    if (reads := settings.head.reads) != "last":
        if not isinstance(module, VisionTransformer):
            raise InputError(
                f'head.reads = "{reads}" needs a plain vision transformer, which'
                f' {settings.model.backbone} is not. Set head.reads = "last".'
            )
        parts = len(_SUMMARIES[reads]) + module.has_class_token
        return module, len(_blocks(module, reads)) * parts * module.embed_dim
    if isinstance(module, VGG) and settings.head.hidden:
        # The head's hidden layer stands in for VGG's own two, which are nine tenths of its size.
        module.add_module("pre_logits", nn.Identity())
        return module, module.num_features
    return module, module.head_hidden_size


def block_features(module: Any, inputs: Tensor, reads: str) -> Tensor:
    """Summaries of the patches, and then the class token, from several blocks of a transformer.

    The last block has specialised in photographs. The earlier ones still hold the lungs' texture.
    """
    read = module.forward_intermediates(
        inputs,
        _blocks(module, reads),
        return_prefix_tokens=True,
        norm=True,
        output_fmt="NLC",
        intermediates_only=True,
        output_dict=True,
    )
    parts = [
        summary(patches.float())
        for patches in read["image_intermediates"]
        for summary in _SUMMARIES[reads]
    ]
    if module.has_class_token:
        parts += [tokens[:, 0].float() for tokens in read["image_intermediates_prefix"]]
    return torch.cat(parts, dim=1)


def _mean(patches: Tensor) -> Tensor:
    return patches.mean(1)


def _spread(patches: Tensor) -> Tensor:
    """A finding covers few patches, so it moves their spread more than their mean."""
    # The root of zero, which a blank slice can give, would have no gradient.
    return ((patches - patches.mean(1, keepdim=True)).square().mean(1) + 1e-6).sqrt()


def _central_spread(patches: Tensor) -> Tensor:
    """In the middle half of each side, away from markers, arms and the edge of the field."""
    side = math.isqrt(patches.shape[1])
    middle = slice(side // 4, side - side // 4)
    return _spread(patches.unflatten(1, (side, side))[:, middle, middle].flatten(1, 2))


_SUMMARIES = {"blocks": [_mean], "texture": [_spread, _central_spread]}


def _blocks(module: Any, reads: str) -> list[int]:
    """The last of each quarter of the depth. The first quarter's adds nothing to the texture."""
    quarters = (1, 2, 3, 4) if reads == "blocks" else (2, 3, 4)
    return sorted({(len(module.blocks) * quarter - 1) // 4 for quarter in quarters})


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
                f" to the internet here, fetch {_address_of(config)} on another machine, and set"
                " model.pretrained to its path."
            ) from error
        raise InputError(f"{name} cannot be built with these settings: {reason}") from error


def _address_of(config: Any) -> str:
    if repository := getattr(config, "hf_hub_id", None):
        return f"https://huggingface.co/{repository}/resolve/main/model.safetensors"
    return "them as a safetensors file"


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
