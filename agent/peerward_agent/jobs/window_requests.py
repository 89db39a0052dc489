"""What the worker can be asked for the window's screens. As light as `requests`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peerward_agent.imaging.source import DataSource, Findings
from peerward_agent.jobs.requests import Job
from peerward_agent.variants import Variant
from peerward_protocol.settings import StudySettings


@dataclass(frozen=True)
class ListColumns(Job[dict[str, Any]]):
    function = "survey:list_columns"
    source: DataSource
    settings: StudySettings | None


@dataclass(frozen=True)
class CheckData(Job[Findings]):
    function = "survey:check_data"
    source: DataSource
    settings: StudySettings | None
    cache: Path
    sheet: Path
    workers: int | None


@dataclass(frozen=True)
class EstimateTime(Job[float]):
    function = "estimate:estimate_time"
    source: DataSource
    settings: StudySettings
    cache: Path
    cases: Path
    rounds: int
    largest: int
    """The most training cases that another site has approved with."""


@dataclass(frozen=True)
class AssessResults(Job[dict[str, Any]]):
    function = "assess:assess_results"
    tests: dict[Variant, Path]
    """Saved predictions on the test patients."""
