"""What a report is made from. Each of its sections appears when its data is here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from peerward_agent.attack import Attack
from peerward_agent.report.assessment import Assessment
from peerward_agent.report.calibration import Calibration
from peerward_agent.report.comparison import Comparison
from peerward_agent.report.meta_analysis import Pooled, pool
from peerward_protocol.aggregates import Auc, FinalSummary, ValidationSummary
from peerward_protocol.protection import Protection
from peerward_protocol.settings import StudySettings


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


@dataclass(frozen=True)
class RoundCost:
    round: int
    seconds: float | None
    train_seconds: float | None
    update_bytes: int | None


@dataclass(frozen=True)
class Report:
    settings: StudySettings
    subject: str
    """One line under the title, on what was run or scored."""
    model_id: str
    calibration: Calibration = field(default_factory=Calibration)
    assessment: Assessment | None = None
    """Of predictions to which `calibration` was applied."""
    comparison: Comparison | None = None
    sites: Sequence[SiteResults] = ()
    rounds: Sequence[RoundCost] = ()
    dense_bytes: int | None = None
    protection: Protection | None = None

    @cached_property
    def summaries(self) -> list[tuple[str, FinalSummary]]:
        return [(site.name, site.summary) for site in self.sites if site.summary]

    @cached_property
    def scored_sites(self) -> list[tuple[str, FinalSummary]]:
        """Empty where the only one would repeat the assessment."""
        scored = [(name, summary) for name, summary in self.summaries if summary.classes]
        sizes = [summary.test.cases for _, summary in scored if summary.test]
        return [] if self.assessment and sizes == [len(self.assessment.predictions)] else scored

    @cached_property
    def site_aucs(self) -> list[tuple[str, Auc]]:
        return [(name, summary.auc) for name, summary in self.scored_sites if summary.auc]

    @cached_property
    def pooled(self) -> Pooled | None:
        return pool(auc for _, auc in self.site_aucs)
