import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression

from peerward_agent.report import curves
from peerward_agent.report.bootstrap import Bootstrap, Estimate
from peerward_agent.report.delong import auc_and_variance
from peerward_agent.report.predictions import Predictions
from peerward_agent.report.scores import draw_scores, score
from tests.agent.report.drawn import cases_of, draw, given, repeated, with_traits


def values(scores):
    return {name: estimate.value for name, estimate in scores.items()}


def one_against_rest(truth, chance, called):
    known = ~np.isnan(truth)
    truth, chance, called = truth[known] == 1, chance[known], called[known]
    observed, predicted = calibration_curve(truth, chance, n_bins=10)
    sizes = np.histogram(-chance, np.linspace(-1, 0, 11) - 1e-12)[0][::-1]
    odds = logit(chance.clip(1e-7, 1 - 1e-7))[:, None]
    rates = {
        ("sensitivity", "false_negative_rate"): metrics.recall_score(truth, called),
        ("specificity", "false_positive_rate"): metrics.recall_score(~truth, ~called),
        ("ppv", "false_discovery_rate"): metrics.precision_score(truth, called),
        ("npv", "false_omission_rate"): metrics.precision_score(~truth, ~called),
    }
    return {
        **{true: rate for (true, _), rate in rates.items()},
        **{false: 1 - rate for (_, false), rate in rates.items()},
        "auc": metrics.roc_auc_score(truth, chance),
        "accuracy": metrics.accuracy_score(truth, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "f1": metrics.f1_score(truth, called),
        "kappa": metrics.cohen_kappa_score(truth, called),
        "mcc": metrics.matthews_corrcoef(truth, called),
        "brier": metrics.brier_score_loss(truth, chance),
        "ece": np.average(abs(observed - predicted), weights=sizes[sizes > 0]),
        "calibration_slope": LogisticRegression(C=1e12, tol=1e-10).fit(odds, truth).coef_[0, 0],
    }


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_each_class_has_scikit_learns_scores_and_curves(seed, multi_label):
    made = draw(seed, 150, skill=1 + seed / 4, multi_label=multi_label)
    if seed % 2:
        made = replace(made, probabilities=np.floor(made.probabilities * 16) / 16 + 1 / 64)
    scores = score(made, draws=0)
    for at, name in enumerate(made.classes):
        truth, chance = made.targets[:, at], made.probabilities[:, at]
        expected = one_against_rest(truth, chance, made.calls[:, at])
        assert values(scores.classes[name]) == pytest.approx(expected, abs=1e-5)
        known = truth[~np.isnan(truth)], chance[~np.isnan(truth)]
        roc = metrics.roc_curve(*known, drop_intermediate=False)[:2]
        np.testing.assert_allclose(curves.roc(truth, chance), roc)
        reliability = calibration_curve(*known, n_bins=10)[::-1]
        np.testing.assert_allclose(curves.calibration_curve(truth, chance)[:2], reliability)


@pytest.mark.parametrize("seed", range(5))
def test_overall_single_label_scores_are_scikit_learns(seed):
    made = draw(seed, 80, skill=seed / 3 + 0.1)
    both = made.targets.argmax(axis=1), made.calls.argmax(axis=1)
    expected = {
        "auc": metrics.roc_auc_score(both[0], made.probabilities, multi_class="ovr"),
        "accuracy": metrics.accuracy_score(*both),
        "balanced_accuracy": metrics.balanced_accuracy_score(*both),
        "ppv": metrics.precision_score(*both, average="macro"),
        "f1_macro": metrics.f1_score(*both, average="macro"),
        "f1_micro": metrics.f1_score(*both, average="micro"),
        "kappa": metrics.cohen_kappa_score(*both),
        "mcc": metrics.matthews_corrcoef(*both),
    }
    found = values(score(made, draws=0).overall)
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert list(curves.confusion(made).values()) == metrics.confusion_matrix(*both).tolist()


def test_overall_multi_label_scores_pool_the_known_labels():
    made = draw(0, 200, multi_label=True)
    known = ~np.isnan(made.targets)
    found, pooled = values(score(made, draws=0).overall), (made.targets[known], made.calls[known])
    assert found["f1_micro"] == pytest.approx(metrics.f1_score(*pooled))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(*pooled))
    tn, fp, fn, tp = metrics.confusion_matrix(made.targets[:, 0], made.calls[:, 0]).ravel()
    assert curves.confusion(made)["a"] == [tp, fn, fp, tn]


def test_what_is_undefined_is_none_and_stays_out_of_the_means():
    targets = [[1, 0, np.nan], [0, 0, np.nan], [np.nan, 0, np.nan], [0, 0, np.nan]]
    chances = [[0.9, 0.2, 0.9], [0.6, 0.1, 0.9], [0.95, 0.1, 0.9], [0.1, 0.1, 0.9]]
    scores = score(given(targets, chances, multi_label=True))
    assert (scores.overall["auc"].value, scores.overall["balanced_accuracy"].value) == (1, 0.75)
    assert set(scores.classes["c"].values()) == {Estimate(None)}
    undefined = {name for name, of in scores.classes["b"].items() if of.value is None}
    assert {"auc", "sensitivity", "ppv", "f1", "kappa", "mcc", "calibration_slope"} <= undefined
    assert scores.classes["b"]["specificity"] == Estimate(1.0), "a perfect score has no interval"
    assert set(score(draw(0, 5).select(np.zeros(5, bool))).overall.values()) == {Estimate(None)}


def test_a_draw_is_the_score_of_whole_patients_drawn_with_replacement():
    made = draw(1, 90)
    made = replace(made, patients=(np.arange(90) // 3).astype(str))
    bootstrap = Bootstrap(made.owners, draws=5)
    drawn, _ = draw_scores(made, bootstrap)
    copies = bootstrap.sums(*np.eye(90)).astype(int)
    for number in range(1, 6):
        assert (copies[:, number].reshape(30, 3).std(axis=1) == 0).all()
        assert copies[:, number].sum() == 90
        expected = values(score(repeated(made, copies[:, number]), draws=0).overall)
        del expected["calibration_slope"]
        assert {key: drawn[key][number] for key in expected} == pytest.approx(expected, abs=1e-5)


def test_more_images_of_the_same_patients_do_not_narrow_an_interval():
    made = draw(2, 100)
    once, often = score(made).overall["auc"], score(repeated(made, 5)).overall["auc"]
    assert (often.low, often.high) == pytest.approx((once.low, once.high), abs=1e-5)


def test_intervals_hold_the_truth_about_95_times_in_100():
    truths = {"auc": 0.7602, "sensitivity": 0.6915, "calibration_slope": 1}
    found = [score(draw(s, 200, [0.5], 1, True), 400).classes["a"] for s in range(150)]
    for key, truth in truths.items():
        assert 0.9 <= np.mean([of[key].low <= truth <= of[key].high for of in found]) <= 0.995


def test_fifty_thousand_cases_take_little_memory_and_agree_with_delong():
    made = draw(3, 50_000, shares=[0.2], multi_label=True)
    tracemalloc.start()
    auc = score(made).overall["auc"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    value, variance = auc_and_variance(made, [0])
    assert peak < 100e6
    assert auc.value == pytest.approx(value)
    assert auc.high - auc.low == pytest.approx(2 * 1.96 * variance**0.5, rel=0.08)


def test_predictions_keep_their_cases_and_traits_on_disk(tmp_path):
    cases = cases_of(with_traits(made := draw(0, 20, multi_label=True)), "test")
    cases[0].columns.update(sex="F", age="061Y", view="a.p.", scanner="")
    Predictions.of(cases, made.probabilities, True).save(tmp_path / "test")
    loaded = Predictions.load(tmp_path / "test")
    assert (loaded.classes, loaded.multi_label) == (made.classes, True)
    for name in "ids", "patients", "targets", "probabilities", "calls":
        np.testing.assert_array_equal(getattr(loaded, name), getattr(made, name))
    assert [of[0] for of in loaded.traits.values()] == ["female", "60 to 79", "AP", "unknown"]
