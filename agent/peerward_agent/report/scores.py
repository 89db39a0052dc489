"""How well predictions match labels. In the arrays here, NaN stands for undefined."""

from dataclasses import dataclass

import numpy as np

from peerward_agent.report.bootstrap import DRAWS, Bootstrap, Estimate, estimate
from peerward_agent.report.curves import BINS, calibration_bins
from peerward_agent.report.odds import expit, logit
from peerward_agent.report.predictions import Floats, Predictions

Drawn = dict[str, Floats]
"""Each score in the sample itself, and then in each draw."""


@dataclass(frozen=True)
class Scores:
    overall: dict[str, Estimate]
    classes: dict[str, dict[str, Estimate]]
    """Each class against the rest."""


def score(predictions: Predictions, draws: int = DRAWS) -> Scores:
    """With no draws, there are no intervals."""
    overall, classes = draw_scores(predictions, Bootstrap(predictions.owners, draws))
    return Scores(
        _estimates(overall), dict(zip(predictions.classes, map(_estimates, classes), strict=True))
    )


def draw_scores(predictions: Predictions, bootstrap: Bootstrap) -> tuple[Drawn, list[Drawn]]:
    classes, counts = [], []
    for truth, chance, called in zip(
        predictions.targets.T, predictions.probabilities.T, predictions.calls.T, strict=True
    ):
        present, absent = truth == 1, truth == 0
        cells = present & called, present & ~called, absent & called, absent & ~called
        counts.append(bootstrap.sums(*cells))
        tp, fn, fp, tn = counts[-1]
        auc = _ratio(bootstrap.wins(chance, present, absent), (tp + fn) * (fp + tn)).clip(0, 1)
        classes.append(
            {"auc": auc} | _of_calls(tp, fn, fp, tn) | _of_chances(truth, chance, bootstrap)
        )
    overall = {name: macro([of[name] for of in classes]) for name in classes[0]}
    tp, fn, fp, tn = np.stack(counts, axis=1)
    pooled = _of_calls(*np.sum(counts, axis=0))
    overall |= {"f1_macro": overall.pop("f1"), "f1_micro": pooled["f1"]}
    if predictions.multi_label:
        overall["accuracy"] = pooled["accuracy"]
    else:
        overall |= _agreement(tp.sum(axis=0), tp + fn, tp + fp)
        overall["balanced_accuracy"] = overall["sensitivity"]
    return overall, classes


def macro(classes: list[Floats]) -> Floats:
    """The mean over the classes that have the score. One that a draw misses keeps its value."""
    defined = [np.where(np.isnan(of), of[0], of) for of in classes if not np.isnan(of[0])]
    return np.asarray(np.mean(defined, axis=0)) if defined else classes[0]


def _estimates(drawn: Drawn) -> dict[str, Estimate]:
    return {name: estimate(values) for name, values in drawn.items()}


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.asarray(above / np.where(below > 0, below, np.nan))


def _of_calls(tp: Floats, fn: Floats, fp: Floats, tn: Floats) -> Drawn:
    sensitivity, specificity = _ratio(tp, tp + fn), _ratio(tn, tn + fp)
    ppv, npv = _ratio(tp, tp + fp), _ratio(tn, tn + fn)
    return {
        "balanced_accuracy": (sensitivity + specificity) / 2,
        "sensitivity": sensitivity,
        "specificity": specificity,
        "ppv": ppv,
        "npv": npv,
        "false_negative_rate": 1 - sensitivity,
        "false_positive_rate": 1 - specificity,
        "false_discovery_rate": 1 - ppv,
        "false_omission_rate": 1 - npv,
        "f1": _ratio(2 * tp, 2 * tp + fp + fn),
    } | _agreement(tp + tn, np.array([tp + fn, fp + tn]), np.array([tp + fp, fn + tn]))


def _agreement(right: Floats, labelled: Floats, called: Floats) -> Drawn:
    """`labelled` and `called` are the confusion matrix's margins."""
    cases, by_chance = labelled.sum(axis=0), (labelled * called).sum(axis=0)
    spreads = [cases**2 - (margin**2).sum(axis=0) for margin in (labelled, called)]
    return {
        "accuracy": _ratio(right, cases),
        "kappa": _ratio(right * cases - by_chance, cases**2 - by_chance),
        "mcc": _ratio(right * cases - by_chance, np.sqrt(spreads[0] * spreads[1])),
    }


def _of_chances(truth: Floats, chance: Floats, bootstrap: Bootstrap) -> Drawn:
    known, error = ~np.isnan(truth), np.nan_to_num(truth - chance)
    bins = calibration_bins(chance)
    sums = bootstrap.sums(known, error**2, *(error * (bins == at) for at in range(BINS)))
    return {
        "brier": _ratio(sums[1], sums[0]),
        "ece": _ratio(np.abs(sums[2:]).sum(axis=0), sums[0]),
        "calibration_slope": _slope(truth, logit(chance), bootstrap),
    }


def _slope(truth: Floats, odds: Floats, bootstrap: Bootstrap) -> Floats:
    """Of a logistic regression on the log odds. A draw takes one Newton step from the sample's."""
    with_it, without = odds[truth == 1], odds[truth == 0]
    if not (
        with_it.min(initial=np.inf) < without.max(initial=-np.inf)
        and without.min(initial=np.inf) < with_it.max(initial=-np.inf)
    ):
        # Sides that do not overlap have no finite slope.
        return np.full(bootstrap.sums(odds).shape[1], np.nan)
    known = ~np.isnan(truth)
    spread = odds[known].std()
    x = (odds - odds[known].mean()) / spread

    def newton_terms(line: Floats) -> list[Floats]:
        fitted = expit(line[0] + line[1] * x)
        error, weight = np.nan_to_num(truth - fitted), known * fitted * (1 - fitted)
        return [error, error * x, weight, weight * x, weight * x**2]

    def newton_step(sums: Floats) -> Floats:
        g0, g1, h00, h01, h11 = sums
        return _ratio(np.array([h11 * g0 - h01 * g1, h00 * g1 - h01 * g0]), h00 * h11 - h01**2)

    line = np.zeros(2)
    for _ in range(200):
        step = newton_step(np.sum(newton_terms(line), axis=1))
        # Bounded, as a full step from afar can overshoot for good.
        line += step / max(1, np.abs(step).max() / (1 + np.abs(line).max() / 2))
        if not np.abs(step).max() > 1e-9:
            break
    return np.asarray((line[1] + newton_step(bootstrap.sums(*newton_terms(line)))[1]) / spread)
