"""What a report says of one site. Light enough for the daemon to import."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from peerward_agent.attack import Attack
from peerward_protocol.aggregates import FinalSummary, ValidationSummary


@dataclass(frozen=True)
class SiteResults:
    name: str
    summary: FinalSummary | None = None
    """It must fit the study."""
    loss: Mapping[int, float] = field(default_factory=dict)
    """The training loss, by round."""
    validation: Mapping[int, ValidationSummary] = field(default_factory=dict)
    traffic: tuple[int, int] | None = None
    """Bytes sent and received."""
    spent: float | None = None
    """Epsilon."""
    attacks: Mapping[int, Attack] = field(default_factory=dict)
