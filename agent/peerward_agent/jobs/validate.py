"""A round as the validation patients see it: the base's scores, and whether training helped."""

import numpy as np

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.predict import NoAnswerError, predict
from peerward_agent.jobs.score_requests import RoundDone, RunRound
from peerward_agent.jobs.train import network_at_base, train_round
from peerward_agent.progress import Progress, unhurried
from peerward_agent.report import odds
from peerward_agent.report.predictions import Predictions


def run_round(request: RunRound, progress: Progress) -> RoundDone:
    """A site with too few validation patients says nothing of them, and so always sends."""
    job, settings = request.training, request.training.plan.settings
    everyone = Cases.load(job.cases).without_patients(job.excluded_patients)
    cases = everyone.part("validation")
    if job.round == 1 or len({case.patient for case in cases}) < job.minimum_patients:
        return RoundDone(train_round(job, progress), None, worth_sending=True)
    from peerward_agent.jobs.audit_membership import audit_membership
    from peerward_agent.report.sharing import summarise_validation

    validating = unhurried(lambda _, done, total: progress("Validating", done, total))
    network = network_at_base(job)
    try:
        before = predict(network, cases, settings.multi_label, validating)
        attack = audit_membership(network, everyone.part("train"), before, validating)
    except NoAnswerError:
        if not settings.privacy.private:
            raise
        return RoundDone(train_round(job, progress), None, True)  # to fail would tell of the data
    trained, worth_sending = train_round(job, progress), True
    if settings.exchange.only_if_improved:  # training has left its weights in the network
        after = predict(network, cases, settings.multi_label, validating)
        worth_sending = _even_loss(after) < _even_loss(before)
    validation = summarise_validation(before, job.minimum_patients)
    return RoundDone(trained, validation, worth_sending, attack)


def _even_loss(raw: Predictions) -> float:
    """Each class counts the same, as the model assumes."""
    sides = [(raw.probabilities, raw.targets == 1)]
    sides += [(1 - raw.probabilities, raw.targets == 0)] if raw.multi_label else []
    losses = [
        -odds.log(chance[held]).mean()
        for chances, holds in sides
        for chance, held in zip(chances.T, holds.T, strict=True)
        if held.any()
    ]
    return float(np.mean(losses)) if losses else 0.0
