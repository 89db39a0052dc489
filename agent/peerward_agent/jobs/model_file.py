"""An exported model: one safetensors file with its classes, preprocessing and calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import Field, ValidationError

from peerward_agent.files import replacing
from peerward_agent.imaging.names import plain, printable
from peerward_agent.imaging.tables.columns import suggestion
from peerward_agent.report.calibration import Calibration
from peerward_agent.report.model_card import model_card
from peerward_agent.variants import Variant
from peerward_protocol.deltas import FLOAT
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.plan import Plan
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import BlobId, StudyId, Value

_KEY = "peerward"


class About(Value):
    format: Literal[1] = 1
    study: StudyId
    round: int
    model_id: BlobId
    variant: Variant = "federated"
    settings: StudySettings
    calibration: Calibration = Field(default_factory=Calibration)

    @property
    def card(self) -> str:
        return model_card(
            self.settings, self.study, self.round, self.model_id, self.variant, self.calibration
        )


@dataclass(frozen=True)
class ModelFile:
    about: About
    tensors: dict[str, NDArray[Any]]


def class_named(typed: str, classes: Sequence[str]) -> str:
    for name in classes:
        if plain(name) == plain(typed):
            return name
    raise InputError(
        f'"{printable(typed)}" is not a class of this model ({", ".join(classes)}).'
        f"{suggestion(typed, classes)}"
    )


def read_fixed(data: bytes) -> dict[str, NDArray[Any]]:
    """A plan's fixed tensors, which are its proposer's bytes."""
    try:
        return safetensors.numpy.load(data)
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise PeerwardError("The proposer's first model is malformed. Leave the study.") from error


def write_model(plan: Plan, about: About, fixed: memoryview, model: memoryview, out: Path) -> None:
    tensors = read_fixed(bytes(fixed))
    vector, start = np.frombuffer(model, FLOAT), 0
    for tensor in plan.layout.tensors:
        tensors[tensor.name] = vector[start : start + tensor.size].reshape(tensor.shape)
        start += tensor.size
    save_model(ModelFile(about, tensors), out)


def save_model(model: ModelFile, out: Path) -> None:
    metadata = {_KEY: model.about.model_dump_json(), "model_card": model.about.card}
    with replacing(out) as path:
        path.write_bytes(safetensors.numpy.save(model.tensors, metadata))


def read_model(path: Path) -> ModelFile:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = About.model_validate_json((file.metadata() or {})[_KEY])
            about.calibration.check(about.settings)
            names = file.keys()
            return ModelFile(about, {name: file.get_tensor(name) for name in names})
    except (safetensors.SafetensorError, KeyError) as error:
        raise InputError(f"{path} is not a whole model from `peerward export`.") from error
    except ValidationError as error:
        raise InputError(f"{path} is from a newer Peerward. Upgrade to read it.") from error
