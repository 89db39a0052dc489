"""What a report is made from. Each of its sections appears when its data is here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from peerward_agent.report.assessment import Assessment
from peerward_agent.report.calibration import Calibration
from peerward_agent.report.comparison import Comparison
from peerward_agent.report.meta_analysis import Pooled, pool
from peerward_agent.report.site_results import SiteResults
from peerward_protocol.aggregates import Auc, FinalSummary
from peerward_protocol.protection import Protection
from peerward_protocol.settings import StudySettings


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
