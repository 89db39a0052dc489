from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, logit, softmax

from peerward_agent.report.comparison import worth_joining
from peerward_agent.report.delong import auc_and_variance, delong_p
from peerward_agent.report.meta_analysis import interval, pool
from peerward_protocol.aggregates import Auc
from tests.agent.report.drawn import draw, given, repeated


def delong_1988(truth, *models):
    """From the paper's definitions, pair by pair: the AUCs and their covariance."""
    kernels = [
        np.array([[(x > y) + (x == y) / 2 for y in m[truth == 0]] for x in m[truth == 1]])
        for m in models
    ]
    v10, v01 = (np.array([kernel.mean(axis=axis) for kernel in kernels]) for axis in (1, 0))
    return v10.mean(axis=1), np.cov(v10) / v10.shape[1] + np.cov(v01) / v01.shape[1]


def rivals(cases, *skills, seed=0, **options):
    return [
        draw(1000 * seed + n, cases, skill=skill, labels_seed=seed, **options)
        for n, skill in enumerate(skills)
    ]


@pytest.mark.parametrize("seed", range(8))
def test_delong_is_the_papers_with_ties_too(seed):
    models = rivals(40 + 10 * seed, 1, 1.5, seed=seed, shares=[0.3], multi_label=True)
    one, other = (replace(m, probabilities=m.probabilities.round(1 + seed % 3)) for m in models)
    aucs, cov = delong_1988(one.targets[:, 0], one.probabilities[:, 0], other.probabilities[:, 0])
    z = (aucs[0] - aucs[1]) / np.sqrt(cov[0, 0] + cov[1, 1] - 2 * cov[0, 1])
    assert auc_and_variance(one, [0]) == pytest.approx((aucs[0], cov[0, 0]))
    assert delong_p(one, other) == pytest.approx(2 * stats.norm.sf(abs(z)))
    assert delong_p(repeated(one, 4), repeated(other, 4)) == pytest.approx(delong_p(one, other))


def test_delong_keeps_its_error_rate_over_classes_and_repeated_images():
    copies = np.arange(120) % 4 + 1
    found = [
        delong_p(*(repeated(model, copies) for model in rivals(120, 1, 1, seed=seed)))
        for seed in range(300)
    ]
    assert 0.02 < np.mean(np.array(found) < 0.05) < 0.09


def test_delong_is_undefined_for_equal_models_and_for_one_patient():
    made = draw(0, 50)
    assert delong_p(made, made) is None
    assert auc_and_variance(given([[1], [0], [0]], [[0.9], [0.1], [0.95]], True), [0]) == (
        0.5,
        None,
    )


@pytest.mark.parametrize(
    ("cases", "skills", "verdict", "words"),
    [
        (400, (0.8, 1.6, 1.6), "better", "Yes."),
        (400, (1.6, 0.8, 1.6), "worse", "tuned model is better than the federated one"),
        (14, (0.01, 4, 4), "cannot tell", "needs 10 test patients with a class"),
        (3000, (2.6, 2.6, 2.6), "the same", "no difference that matters"),
    ],
)
def test_the_verdict_says_no_more_than_the_data(cases, skills, verdict, words):
    worth = worth_joining(*rivals(cases, *skills), draws=500)
    alone, federated, _ = (of["auc"].value for of in worth.models.values())
    assert worth.differences[0].auc.value == pytest.approx(federated - alone)
    assert worth.differences[0].verdict == verdict
    assert words in worth.answer


def test_equally_good_models_on_few_patients_are_seldom_told_apart():
    answers = [worth_joining(*rivals(60, 1.2, 1.2, seed=s), None, 200).answer for s in range(60)]
    assert sum(answer.startswith("The data cannot tell.") for answer in answers) >= 54


@pytest.mark.parametrize("rare", [1, 2])
def test_a_class_of_a_patient_or_two_decides_no_verdict(rare):
    """Every draw has the same few of them, so the interval hides how much they vary."""
    targets, verdicts = np.eye(3)[[0] * 30 + [1] * 30 + [2] * rare], []
    for seed in range(100):
        noises = np.random.default_rng(seed).normal(size=(2, *targets.shape))
        equals = (given(targets, softmax(targets + noise, axis=1)) for noise in noises)
        verdicts.append(worth_joining(*equals, None, 200).differences[0].verdict)
    assert verdicts.count("cannot tell") >= 94


def test_a_site_with_one_class_gets_no_verdict_and_other_cases_are_refused():
    alone, federated = rivals(30, 1, 2, shares=(1, 0))
    worth = worth_joining(alone, federated, None)
    assert (worth.differences[0].auc.value, worth.differences[0].verdict) == (None, "cannot tell")
    assert worth.answer.startswith("The data cannot tell. A verdict needs")
    with pytest.raises(ValueError, match="same cases"):
        worth_joining(alone, federated.select(np.arange(30)[::-1]), None)


def on_logit_scale(values, variances):
    return [
        Auc(value=auc, variance=variance * (auc * (1 - auc)) ** 2, classes=1)
        for auc, variance in zip(expit(values), variances, strict=True)
    ]


def test_the_random_effects_summary_is_the_one_worked_by_hand():
    # Q = 2 / 0.1 = 20 on 2 degrees of freedom; tau² = 18 / (30 - 10); each weight is then 1.
    pooled = pool(on_logit_scale([1, 2, 3], [0.1] * 3))
    assert (pooled.tau_squared, pooled.i_squared) == pytest.approx((0.9, 0.9))
    reach = stats.t.ppf(0.975, 2) * (1 / 3) ** 0.5
    ends = pooled.auc.low, pooled.auc.value, pooled.auc.high
    assert logit(ends) == pytest.approx([2 - reach, 2, 2 + reach])
    assert logit(pooled.new_site[0]) == pytest.approx(2 - 12.7062 * (0.9 + 1 / 3) ** 0.5, abs=1e-3)


def test_a_site_with_no_variance_has_no_interval_and_no_weight():
    perfect, others = Auc(value=1, variance=0, classes=1), on_logit_scale([2, 2], [0.1, 0.3])
    assert interval(perfect).low is None
    assert pool([perfect, others[0]]) is None
    assert (pool([perfect, *others]).sites, pool(others).i_squared) == (2, 0)
