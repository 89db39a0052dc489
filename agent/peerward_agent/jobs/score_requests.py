"""What the worker can be asked about a study's models. As light as `requests`."""

from dataclasses import dataclass
from pathlib import Path

from peerward_agent.attack import Attack
from peerward_agent.imaging.source import DataSource, Findings
from peerward_agent.jobs.requests import Job, TrainedRound, TrainRound
from peerward_agent.report.site_results import SiteResults
from peerward_agent.variants import Variant
from peerward_protocol.aggregates import FinalSummary, ValidationSummary
from peerward_protocol.plan import Plan
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import BlobId, Value

MODEL, CALIBRATION, TEST, SCORED = "model", "calibration.json", "test.npz", "scored.json"


@dataclass(frozen=True)
class PrepareTestCases(Job[Findings]):
    function = "prepare:prepare_test_cases"
    source: DataSource
    settings: StudySettings
    cache: Path
    out: Path
    excluded_patients: frozenset[str]


@dataclass(frozen=True)
class RoundDone:
    trained: TrainedRound
    validation: ValidationSummary | None
    worth_sending: bool
    attack: Attack | None = None


@dataclass(frozen=True)
class RunRound(Job[RoundDone]):
    """Scores the base on the validation patients, and then trains."""

    function = "validate:run_round"
    training: TrainRound


class Scored(Value):
    model: BlobId
    patients: int
    validation: ValidationSummary | None
    summary: FinalSummary | None
    """None unless the test patients were scored."""
    attack: Attack | None = None


@dataclass(frozen=True)
class ScoreModel(Job[None]):
    """Leaves `CALIBRATION` and `SCORED` in `folder`, `TEST` if asked, and `MODEL` if it trains."""

    function = "score:score_model"
    plan: Plan
    variant: Variant
    fixed: Path
    start: Path | None
    """None for the pretrained weights that the plan names."""
    cases: Path
    excluded_images: dict[str, int]
    excluded_patients: frozenset[str]
    minimum_patients: int
    test: bool
    folder: Path


@dataclass(frozen=True)
class WriteReport(Job[dict[str, object]]):
    function = "study_report:write_study_report"
    plan: Plan
    subject: str
    model: BlobId
    results: dict[Variant, Path]
    """The folders that `ScoreModel` filled."""
    sites: list[SiteResults]
    rounds: list[tuple[int, float | None, float | None, int | None]]
    out: Path
