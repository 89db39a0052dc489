"""What the viewer asks its workers, and their answers. As light as `requests`."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging.cases import Case
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.disk import FileRef
from peerward_agent.imaging.header import Header
from peerward_agent.imaging.source import Skipped
from peerward_agent.jobs.requests import Job
from peerward_agent.variants import Variant

Files = tuple[FileRef, ...]


class Input(NamedTuple):
    """An original, or once it has been prepared for a model, one case of it."""

    name: str
    files: Files
    case: Case | None = None
    rendering: str = ""
    """The name of the settings that `case` was prepared with."""
    truth: str = ""


class Verdict(NamedTuple):
    probabilities: tuple[float, ...]
    calls: tuple[bool, ...]
    leading: int
    unlike_training: bool


class Search(NamedTuple):
    """What `pacs search` found. An exam's score is its highest for any of `findings`."""

    model_id: str
    classes: tuple[str, ...]
    findings: tuple[int, ...]
    verdicts: list[Verdict]
    """One for each input."""


class Listing(NamedTuple):
    inputs: list[Input]
    skipped: list[Skipped]
    search: Search | None = None


@dataclass(frozen=True)
class ListInputs(Job[Listing]):
    function = "view_inputs:list_inputs"
    paths: tuple[Path, ...]
    cache: Path
    home: Path


@dataclass(frozen=True)
class ListCases(Job[Listing]):
    function = "view_inputs:list_cases"
    cases: Path
    ids: tuple[str, ...]


@dataclass(frozen=True)
class PrepareInputs(Job[tuple[list[list[Input]], list[Skipped]]]):
    """The cases of each of the first few inputs: as many as take a moment."""

    function = "view_inputs:prepare_inputs"
    inputs: tuple[Input, ...]
    rendering: Rendering
    cache: Path


class Window(NamedTuple):
    centre: float
    width: float


@dataclass(frozen=True, eq=False)
class Plane:
    """One picture at full depth. A pixel's value is `first + step * code`."""

    codes: list[NDArray[np.uint16]]
    """At full size, and then halved again and again."""
    first: float
    step: float
    levels: int
    window: Window | None
    """What the file asks for. None for a CT that does not say."""
    curve: NDArray[np.float32] | None
    """Shares of white at even steps across the window, unless they rise in a straight line."""
    inverse: bool


class Series(NamedTuple):
    content: str
    slices: int
    is_ct: bool
    aspect: float
    """A pixel's height over its width."""
    header: Header
    patient_name: str


@dataclass(frozen=True)
class ReadPlanes(Job[tuple[Series, dict[int, Plane | str]]]):
    """Slices by their place from the head down, or why each cannot be shown."""

    function = "view_planes:read_planes"
    files: Files
    visit: int
    """While this stays the same, the files are not opened again."""
    wanted: tuple[int, ...] | None
    """None for the middle one."""
    stacked: bool
    """Whether a gantry's tilt is undone, as it is for a model that sees the whole volume."""


class Placement(NamedTuple):
    slice: int
    box: tuple[float, float, float, float] = (0, 0, 1, 1)
    """Left, top, right and bottom of what the model saw, as shares of the slice."""


@dataclass(frozen=True)
class PlaceSlices(Job[list[Placement]]):
    """Where each slice that the model sees of an original lies."""

    function = "view_planes:place_slices"
    files: Files
    visit: int
    rendering: Rendering


@dataclass(frozen=True)
class StartDecoder(Job[None]):
    function = "view_planes:start_decoder"


@dataclass(frozen=True)
class LoadedModel:
    path: Path
    stamp: str
    study: str
    name: str
    variant: Variant
    round: int
    rounds: int
    model_id: str
    classes: tuple[str, ...]
    multi_label: bool
    calibration: str
    recalibrated: bool
    rendering: Rendering
    palettes: tuple[bytes, ...]
    """One for each of `colours.COLOUR_MAPS`."""


@dataclass(frozen=True)
class LoadModel(Job[LoadedModel]):
    function = "view_model:load_model"
    path: Path
    rehearse_in: Path | None
    """A cache in which to explain a generated image, so that the first real one is quick."""


@dataclass(frozen=True)
class ScoreCases(Job[list[Verdict]]):
    """For the first few cases: as many as take a moment."""

    function = "view_model:score_cases"
    model: LoadedModel
    cases: tuple[Case, ...]


class Evidence(NamedTuple):
    method: str
    maps: dict[int, NDArray[np.uint8]]
    """By their place among the slices that the model sees, the weightiest first."""


@dataclass(frozen=True)
class ExplainCase(Job[Evidence]):
    function = "view_model:explain_case"
    model: LoadedModel
    case: Case
    label: int
