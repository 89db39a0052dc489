"""What the worker can be asked. This module is light: the worker imports each job when asked."""

from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from peerward_agent.imaging.source import DataSource, Findings
from peerward_protocol.noise import Noise, Price
from peerward_protocol.plan import Blob, Layout, Plan
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import BlobId

Result = TypeVar("Result")


class Job(Generic[Result]):
    function: ClassVar[str]
    """As MODULE:NAME within `jobs`. It takes the request and a progress callback."""


@dataclass(frozen=True)
class PrepareCases(Job[Findings]):
    function = "prepare:prepare_cases"
    source: DataSource
    settings: StudySettings
    cache: Path
    out: Path
    workers: int | None
    excluded_patients: frozenset[str]


@dataclass(frozen=True)
class FirstModel:
    layout: Layout
    model: BlobId
    fixed: Blob


@dataclass(frozen=True)
class MakeFirstModel(Job[FirstModel]):
    """Leaves both blobs in `folder`, under their ids."""

    function = "first_model:make_first_model"
    settings: StudySettings
    folder: Path


@dataclass(frozen=True)
class LayOutNetwork(Job[Layout]):
    function = "first_model:lay_out_network"
    settings: StudySettings


@dataclass(frozen=True)
class PriceNoise(Job[Price]):
    function = "account:price_noise"
    settings: StudySettings
    patients: int
    """The count that the site published."""


@dataclass(frozen=True)
class TrainedRound:
    delta: Blob
    samples: int
    patients: int
    loss: float | None
    seconds: float


@dataclass(frozen=True)
class TrainRound(Job[TrainedRound]):
    """Leaves the files `delta` and, with compression or momentum, `residual` in `folder`."""

    function = "train:train_round"
    plan: Plan
    round: int
    fixed: Path
    base: Path
    residual: Path | None
    cases: Path
    excluded_patients: frozenset[str]
    minimum_patients: int
    folder: Path
    noise: Noise | None = None
    summary: Path | None = None
    """Where the site's noised summary is kept, to be sent again if no mix took it in."""
    thrift: int = 1
    """Each step takes this many passes, whose gradients add up, to need less memory."""
