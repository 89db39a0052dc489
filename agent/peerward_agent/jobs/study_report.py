"""A study's report, from the scores that are stored. It needs no PyTorch."""

from peerward_agent.jobs.score_requests import CALIBRATION, TEST, WriteReport
from peerward_agent.progress import Progress
from peerward_agent.report.assessment import assess
from peerward_agent.report.calibration import Calibration
from peerward_agent.report.comparison import worth_joining
from peerward_agent.report.contents import Report, RoundCost
from peerward_agent.report.page import write_report
from peerward_agent.report.predictions import Predictions
from peerward_protocol.protection import protection


def write_study_report(job: WriteReport, progress: Progress) -> dict[str, object]:
    progress("Writing the report", 0, 0)
    found = {name: folder / TEST for name, folder in job.results.items()}
    tests = {name: Predictions.load(path) for name, path in found.items() if path.exists()}
    calibration, assessment, comparison = Calibration(), None, None
    if "federated" in tests:
        text = (job.results["federated"] / CALIBRATION).read_bytes()
        calibration, assessment = Calibration.model_validate_json(text), assess(tests["federated"])
    if tests.keys() >= {"alone", "federated", "tuned"}:
        comparison = worth_joining(tests["alone"], tests["federated"], tests["tuned"])
    report = Report(
        *(job.plan.settings, job.subject, job.model, calibration, assessment, comparison),
        sites=job.sites,
        rounds=[RoundCost(*row) for row in job.rounds],
        dense_bytes=job.plan.layout.dense_bytes,
        protection=protection(job.plan.settings.privacy),
    )
    return {
        "tables": str(write_report(report, job.out)),
        "test": assessment and assessment.as_json(),
        "worth_joining": comparison and comparison.answer,
    }
