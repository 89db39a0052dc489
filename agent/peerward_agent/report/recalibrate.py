"""Fitting a calibration, and the thresholds for each sensitivity, on validation patients."""

import numpy as np
from scipy.optimize import minimize

from peerward_agent.report import odds
from peerward_agent.report.calibration import RUNGS, Calibration, ClassFit, log_odds
from peerward_agent.report.predictions import Floats, Predictions

# The priors' standard deviations. With few patients, or none of a class, the fit stays near the
# model as it is, where a plain maximum of the likelihood would run off to infinity.
_LOG_SLOPE_SPREAD = 0.5
_OFFSET_SPREAD = 1.0


def fit_calibration(validation: Predictions, minimum: int) -> Calibration:
    """From the model's raw output. With fewer patients than `minimum`, it changes nothing."""
    if (patients := validation.count_patients()) < max(minimum, 1):
        return Calibration()
    truth, chance = validation.targets, validation.probabilities
    worth = patients / len(validation)
    if validation.multi_label:
        fits = [_fit_finding(*column, worth) for column in zip(truth.T, chance.T, strict=True)]
    else:
        fits = _fit(truth, odds.log(chance), worth)
    fit = dict(zip(validation.classes, fits, strict=True))
    evidence = Calibration(fit=fit).evidence(validation)
    for at, name in enumerate(validation.classes):
        if validation.count_patients(present := truth[:, at] == 1) >= max(minimum, 1):
            ladder = _ladder(log_odds(evidence[present], at, validation.multi_label))
            fit[name] = fit[name].model_copy(update={"ladder": ladder})
    return Calibration(patients=patients, fit=fit)


def _fit_finding(truth: Floats, chance: Floats, worth: float) -> ClassFit:
    if np.isnan(truth).all():
        return ClassFit()
    logits = np.column_stack([np.zeros(len(chance)), odds.logit(chance)])
    absent, present = _fit(np.column_stack([1 - truth, truth]), logits, worth)
    return present.model_copy(update={"offset": present.offset - absent.offset})


def _fit(truth: Floats, logits: Floats, worth: float) -> list[ClassFit]:
    """One slope, and an offset a class. `worth` is a case's weight: patients count, not images."""
    known = ~np.isnan(truth).any(axis=1)
    truth, logits = truth[known], logits[known]
    counts = truth.sum(axis=0) + 0.5
    prevalence = counts / counts.sum()
    precision = 1 / np.array([_LOG_SLOPE_SPREAD, *[_OFFSET_SPREAD] * len(counts)]) ** 2

    def cost(line: Floats) -> tuple[float, Floats]:
        scaled = np.exp(line[0]) * logits
        fitted = scaled + line[1:] + np.log(prevalence)
        fitted -= np.logaddexp.reduce(fitted, axis=1, keepdims=True)
        error = worth * (np.exp(fitted) - truth)
        gradient = np.append((error * scaled).sum(), error.sum(axis=0)) + precision * line
        return precision @ line**2 / 2 - worth * (truth * fitted).sum(), gradient

    bounds = [(-5, 5), *[(-100, 100)] * len(counts)]
    line = minimize(cost, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return [
        ClassFit(slope=np.exp(line[0]), offset=offset, prevalence=share)
        for offset, share in zip(line[1:], prevalence, strict=True)
    ]


def _ladder(of_cases: Floats) -> tuple[float, ...]:
    """Rounded down, which keeps each sensitivity and puts no case's exact output in a file."""
    needed = -(-np.arange(1, RUNGS + 1) * len(of_cases) // RUNGS)
    return tuple((np.floor(100 * np.sort(of_cases)[-needed] - 1e-6) / 100).tolist())
