"""A study's models on this site's own patients."""

import numpy as np

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.audit_membership import audit_membership
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.predict import predict
from peerward_agent.jobs.score_requests import CALIBRATION, MODEL, SCORED, TEST, Scored, ScoreModel
from peerward_agent.jobs.train import study_network, train_on
from peerward_agent.progress import Progress
from peerward_agent.report.calibration import Calibration
from peerward_agent.report.sharing import summarise_site, summarise_validation
from peerward_agent.variants import TRAINED_HERE
from peerward_protocol.deltas import FLOAT
from peerward_protocol.mixing import model_id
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
