"""What the window's PACS screen asks its workers, and their answers. As light as `requests`."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import NamedTuple

from peerward_agent.imaging.pacs.worklist import Entry, Worklist
from peerward_agent.imaging.source import Skipped
from peerward_agent.jobs.requests import Job


@dataclass(frozen=True)
class TryPacs(Job[list[tuple[str, bool, str]]]):
    """Each step's name, whether it went well, and what there is to say of it."""

    function = "pacs_for_window:try_out"
    pacs: Path
    accession: str | None


@dataclass(frozen=True)
class ListClasses(Job[tuple[str, ...]]):
    function = "pacs_for_window:list_classes"
    model: Path


@dataclass(frozen=True)
class Search:
    pacs: Path
    first: date
    last: date
    out: Path
    modality: str = "CR"
    """CR or DX, either of which takes both; or CT."""
    finding: str | None = None
    """The class to rank by. Without one, the likeliest that is not normal."""


class Ranked(NamedTuple):
    worklist: Worklist
    skipped: list[Skipped]
    warnings: list[str]
    calibration: str


@dataclass(frozen=True)
class SearchPacs(Job[Ranked]):
    function = "pacs_for_window:search"
    search: Search
    model: Path


class Delivered(NamedTuple):
    sent: list[str]
    there_already: list[str]
    failed: list[Skipped]


@dataclass(frozen=True)
class SendResults(Job[Delivered]):
    function = "pacs_for_window:send"
    pacs: Path
    model: Path
    entries: tuple[Entry, ...]
    finding: str | None
