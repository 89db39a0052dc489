"""What a simulation is given: its data, and somewhere to show how it goes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from peerward_agent.harness.partition import Partition
from peerward_agent.imaging.source import DataSource
from peerward_protocol.settings import StudySettings


@dataclass(frozen=True)
class Simulation:
    settings: StudySettings
    sources: Sequence[DataSource]
    """One for each site, or just one that `partition` deals out."""
    out: Path
    partition: Partition | None = None
    test: DataSource | None = None
    compare: bool = False


class Display(Protocol):
    def progress(self, step: str, done: int, total: int) -> None: ...
    def say(self, text: str) -> None: ...
    def show_sites(self, studies: dict[str, dict[str, Any]]) -> None:
        """Each site's view of the study, as in `status`."""
