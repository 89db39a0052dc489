"""A model as ONNX, for programs that have no PyTorch."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from peerward_agent.files import replacing
from peerward_agent.jobs.model_file import About
from peerward_agent.learning.inference import as_probabilities
from peerward_agent.learning.network import Network
from peerward_agent.report import odds
from peerward_agent.report.calibration import Calibration, ClassFit
from peerward_protocol.errors import InputError, PeerwardError


class _Classifier(nn.Module):
    def __init__(self, network: Network, calibration: Calibration) -> None:
        super().__init__()
        self.module, self._network = network.module, network
        classes, self._multi_label = network.settings.classes, network.settings.multi_label
        fits = [calibration.fit.get(name, ClassFit()) for name in classes]
        offset = np.array([fit.offset for fit in fits], np.float64)
        if calibration.source != "none":
            prior = calibration.prevalence(classes, self._multi_label)
            offset += (odds.logit if self._multi_label else odds.log)(prior)
        self.slope = nn.Buffer(torch.tensor([fit.slope for fit in fits], dtype=torch.float32))
        self.offset = nn.Buffer(torch.tensor(offset, dtype=torch.float32))

    def forward(self, images: Tensor) -> Tensor:
        features = self._network.image_features(images.flatten(0, 1)[:, None])
        logits = self._network.head(features.unflatten(0, images.shape[:2]).mean(1))
        evidence = logits if self._multi_label else logits.log_softmax(1)
        return as_probabilities(evidence * self.slope + self.offset, self._multi_label)


def write_onnx(network: Network, about: About, out: Path) -> None:
    """`images` [cases, slices, size, size] to `probabilities` [cases, classes], in float32.

    The calibration is part of the graph, so the probabilities are those that `predict` gives.
    """
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise InputError('ONNX needs an optional part of Peerward: pip install "peerward[onnx]".')
    settings, plain = network.settings, copy.deepcopy(network)
    plain.module.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    size, any_number = settings.model.image_size, torch.export.Dim
    try:
        with _quietly():
            program = torch.onnx.export(
                _Classifier(plain, about.calibration).eval(),
                (torch.zeros(2, 3, size, size),),
                input_names=["images"],
                output_names=["probabilities"],
                dynamic_shapes=({0: any_number("cases"), 1: any_number("slices")},),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise PeerwardError(
            f"PyTorch cannot write {settings.model.backbone} as ONNX. Export it as safetensors."
        ) from error
    assert program is not None
    # They quote source files by their paths on this machine.
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()
    program.model.metadata_props.update(_metadata(about))
    with replacing(out) as path:
        path.write_bytes(program.model_proto.SerializeToString())


def _metadata(about: About) -> dict[str, str]:
    settings = about.settings
    ct = {"ct_unit", "ct_slices", "ct_window", "lung_crop"}
    preprocessing = {
        "image_size": settings.model.image_size,
        "images": "float32 [cases, slices, image_size, image_size]; a radiograph is one slice",
        "steps": [
            "Take the 8-bit grey picture that `peerward data preview` gives, bone white. For CT,"
            " that is in ct_window (level, width), and cropped if lung_crop.",
            "Unless it is CT, stretch its darkest and brightest greys to 0 and 255.",
            "Scale it to the square, bilinear and antialiased, with no padding. Divide by 255.",
        ],
        **settings.data.model_dump(include=ct),
    }
    return {
        "classes": json.dumps(settings.classes),
        "task": settings.task,
        "preprocessing": json.dumps(preprocessing),
        "model_card": about.card,
        "peerward": about.model_dump_json(),
    }


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports on PyTorch's internals, which nobody here can act on."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
