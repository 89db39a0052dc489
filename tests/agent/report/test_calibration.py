from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from peerward_agent.report.calibration import Calibration
from peerward_agent.report.recalibrate import fit_calibration
from peerward_agent.report.scores import score
from peerward_protocol.errors import InputError
from tests.agent.report.drawn import draw, repeated, settings_of

RARE = {"single": {"shares": (0.98, 0.02)}, "multi": {"shares": (0.5, 0.02), "multi_label": True}}


def odds(predictions):
    return predictions.probabilities[:, 1] / (1 - predictions.probabilities[:, 1])


@pytest.mark.parametrize("task", RARE)
def test_at_2_percent_a_stated_prevalence_takes_the_odds_down_49_times(task):
    raw = draw(0, 20_000, **RARE[task])
    stated = Calibration().choosing(settings_of(raw), {"b": 0.02}, {})
    here = stated.apply(raw)
    np.testing.assert_allclose(odds(raw) / odds(here), 49, rtol=1e-6)
    assert raw.probabilities[:, 1].mean() > 0.15
    assert here.probabilities[:, 1].mean() == pytest.approx(0.02, abs=0.002)
    np.testing.assert_array_equal(here.calls, raw.calls)
    assert "a stated prevalence (" in stated.describe(settings_of(raw))
    assert "b 2%" in stated.describe(settings_of(raw))


@pytest.mark.parametrize("task", RARE)
def test_at_2_percent_validation_patients_make_the_probabilities_true(task):
    fitted, raw = fit_calibration(draw(1, 2000, **RARE[task]), 10), draw(2, 20_000, **RARE[task])
    before, after = (score(p, draws=0).classes["b"] for p in (raw, fitted.apply(raw)))
    assert before["ece"].value > 0.15
    assert after["ece"].value < 0.006
    assert after["auc"].value == pytest.approx(before["auc"].value)
    assert after["sensitivity"].value > 0.7, "a rare disease is still called"
    assert "2,000 validation patients" in fitted.describe(settings_of(raw))


def test_an_overconfident_leaning_model_is_set_right():
    def spoilt(seed):
        made = draw(seed, 3000)
        return replace(made, probabilities=softmax(3 * np.log(made.probabilities) + [2, 0, 0], 1))

    fitted = fit_calibration(spoilt(0), 10)
    assert fitted.fit["a"].slope == pytest.approx(1 / 3, rel=0.1)
    assert score(fitted.apply(spoilt(1)), draws=0).overall["ece"].value < 0.025


@pytest.mark.parametrize("seed", range(10))
def test_a_dozen_patients_without_one_class_do_no_harm(seed):
    shares, raw = (0.65, 0.33, 0.02), draw(99, 2000, (0.65, 0.33, 0.02), skill=2.5)
    few = draw(seed, 12, (0.66, 0.34, 0), skill=2.5)
    fitted = fit_calibration(repeated(few, 20), 10)
    assert 0.4 < fitted.fit["a"].slope < 2.5
    assert 0 < fitted.fit["c"].prevalence < 0.05
    scores = score(fitted.choosing(settings_of(raw), {"c": shares[2]}, {}).apply(raw), draws=0)
    assert scores.overall["brier"].value < 1.5 * score(raw, draws=0).overall["brier"].value
    assert "the fit is rough" in fitted.describe(settings_of(raw))


def test_too_few_patients_or_an_unlabelled_finding_change_nothing():
    assert fit_calibration(repeated(draw(0, 9), 10), 10) == Calibration()
    made = draw(0, 100, multi_label=True)
    made.targets[:, 2] = np.nan
    fitted = fit_calibration(made, 10)
    np.testing.assert_allclose(fitted.apply(made).probabilities[:, 2], made.probabilities[:, 2])
    assert "For c they still assume" in fitted.describe(settings_of(made))


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("wanted", [0.5, 0.9, 0.955, 1])
def test_a_threshold_finds_the_chosen_share_whatever_the_prevalence(wanted, multi_label):
    validation, test = (draw(seed, 3000, multi_label=multi_label) for seed in (0, 1))
    settings = settings_of(test)
    chosen = fit_calibration(validation, 10).choosing(settings, {}, {"c": wanted})
    chosen = Calibration.model_validate_json(chosen.model_dump_json())
    seen, unseen = (chosen.apply(of).calls[of.targets[:, 2] == 1, 2] for of in (validation, test))
    assert wanted <= seen.mean() < wanted + 0.015
    assert unseen.mean() == pytest.approx(wanted, abs=0.06)
    restated = chosen.choosing(settings, {"c": 0.02}, {}).apply(test)
    np.testing.assert_array_equal(restated.calls, chosen.apply(test).calls)
    assert multi_label or (restated.calls.sum(axis=1) == 1).all()


@pytest.mark.parametrize(
    ("prevalence", "sensitivity", "said"),
    [
        ({"a": 0.7, "b": 0.3}, {}, "leave a share"),
        ({"a": 0.2, "b": 0.3, "c": 0.1}, {}, "add up to 60%"),
        ({}, {"a": 0.9, "b": 0.9}, "only one class"),
        ({}, {"c": 0.9}, "too few"),
    ],
)
def test_choices_that_cannot_be_met_are_refused(prevalence, sensitivity, said):
    made = draw(0, 100, (0.5, 0.48, 0.02))
    with pytest.raises(InputError, match=said):
        fit_calibration(made, 10).choosing(settings_of(made), prevalence, sensitivity)
