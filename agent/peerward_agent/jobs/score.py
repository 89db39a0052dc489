"""A study's models on this site's own patients, and the report that is made from that."""

import numpy as np

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.audit_membership import audit_membership
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.predict import predict
from peerward_agent.jobs.score_requests import (
    CALIBRATION,
    MODEL,
    SCORED,
    TEST,
    Scored,
    ScoreModel,
    WriteReport,
)
from peerward_agent.jobs.train import study_network, train_on
from peerward_agent.progress import Progress
from peerward_agent.report.calibration import Calibration
from peerward_agent.report.predictions import Predictions
from peerward_agent.report.sharing import summarise_site, summarise_validation
from peerward_agent.variants import TRAINED_HERE
from peerward_protocol.codecs import FLOAT
from peerward_protocol.mixing import model_id
from peerward_protocol.protection import protection
from peerward_protocol.settings import StudySettings

TUNING_ROUNDS = 0.2
TUNING_RATE = 0.3
"""Each as a share of the plan's."""


def score_model(job: ScoreModel, progress: Progress) -> None:
    settings, minimum = job.plan.settings, job.minimum_patients
    cases = Cases.load(job.cases).without_patients(job.excluded_patients)
    network = study_network(settings, job.fixed)
    start = np.fromfile(job.start, FLOAT) if job.start else first_network(settings).vector()
    network.load_vector(start)
    if job.variant in TRAINED_HERE:
        alone = job.variant == "alone"
        step = "Training this site alone" if alone else "Tuning the model here"
        own = settings if alone else _for_tuning(settings)
        train_on(network, own, cases.part("train"), lambda _, *at: progress(step, *at))
        (job.folder / MODEL).write_bytes((start := network.vector()).data)
    calibration, validation, summary, attack = Calibration(), None, None, None
    if validating := cases.part("validation"):
        from peerward_agent.report.recalibrate import fit_calibration

        raw = predict(network, validating, settings.multi_label, progress)
        calibration, validation = fit_calibration(raw, minimum), summarise_validation(raw, minimum)
        if job.test and job.variant == "federated" and raw.count_patients() >= minimum:
            attack = audit_membership(network, cases.part("train"), raw, progress)
    if job.test:
        test = None
        if testing := cases.part("test"):
            test = calibration.apply(predict(network, testing, settings.multi_label, progress))
            test.save(job.folder / TEST)
        summary = summarise_site(cases, job.excluded_images, test, minimum)
    patients = len({case.patient for case in cases})
    scored = Scored(
        model=model_id(start),
        patients=patients,
        validation=validation,
        summary=summary,
        attack=attack,
    )
    for name, value in (CALIBRATION, calibration), (SCORED, scored):
        (job.folder / name).write_text(value.model_dump_json(), encoding="utf-8")


def _for_tuning(settings: StudySettings) -> StudySettings:
    training = settings.training
    gentler = {
        "rounds": max(1, round(TUNING_ROUNDS * training.rounds)),
        "learning_rate": TUNING_RATE * training.learning_rate,
    }
    return settings.model_copy(update={"training": training.model_copy(update=gentler)})


def write_study_report(job: WriteReport, progress: Progress) -> dict[str, object]:
    from peerward_agent.report.assessment import assess
    from peerward_agent.report.comparison import worth_joining
    from peerward_agent.report.contents import Report, RoundCost
    from peerward_agent.report.page import write_report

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
