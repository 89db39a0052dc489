"""An exported model: one safetensors file that carries its classes and its preprocessing."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError

from peerward_agent.files import replacing
from peerward_protocol.codecs import FLOAT
from peerward_protocol.errors import InputError
from peerward_protocol.plan import Plan
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import BlobId, StudyId, Value

_KEY = "peerward"


class About(Value):
    format: Literal[1] = 1
    study: StudyId
    round: int
    model_id: BlobId
    settings: StudySettings


@dataclass(frozen=True)
class ModelFile:
    about: About
    tensors: dict[str, NDArray[Any]]


def write_model(plan: Plan, about: About, fixed: memoryview, model: memoryview, out: Path) -> None:
    tensors = safetensors.numpy.load(bytes(fixed))
    vector, start = np.frombuffer(model, FLOAT), 0
    for tensor in plan.layout.tensors:
        tensors[tensor.name] = vector[start : start + tensor.size].reshape(tensor.shape)
        start += tensor.size
    with replacing(out) as path:
        path.write_bytes(safetensors.numpy.save(tensors, {_KEY: about.model_dump_json()}))


def read_model(path: Path) -> ModelFile:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            about = About.model_validate_json((file.metadata() or {})[_KEY])
        return ModelFile(about, safetensors.numpy.load_file(path))
    except (safetensors.SafetensorError, KeyError) as error:
        raise InputError(f"{path} is not a whole model from `peerward export`.") from error
    except ValidationError as error:
        raise InputError(f"{path} is from a newer Peerward. Upgrade to read it.") from error
