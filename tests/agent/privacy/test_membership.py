import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

from peerward_agent.report.membership import attack
from peerward_agent.report.predictions import Predictions


def predictions(sure, labels, patients=None):
    """`sure` is the probability that each case's own label got."""
    targets = np.eye(2)[labels]
    chances = np.where(targets == 1, sure[:, None], 1 - sure[:, None])
    names = np.arange(len(sure)).astype(str)
    owners = names if patients is None else np.array(patients, str)
    return Predictions(("a", "b"), False, names, owners, targets, chances, chances > 0.5)


def test_the_attack_is_scored_as_scikit_learn_would():
    rng = np.random.default_rng(0)
    inside, outside = rng.beta(6, 2, 400), rng.beta(3, 2, 350)
    found = attack(*(predictions(s, np.zeros(len(s), int)) for s in (inside, outside)))
    truth, sure = np.r_[np.ones(400), np.zeros(350)], np.r_[inside, outside]
    alarms, hits, _ = roc_curve(truth, sure, drop_intermediate=False)
    assert found.auc == pytest.approx(roc_auc_score(truth, sure))
    assert found.hit_rate == pytest.approx(hits[alarms <= 0.01].max())
    assert found.leaks


def test_an_easy_class_does_not_pass_for_a_leak():
    rng = np.random.default_rng(1)
    labels = [(rng.random(2000) < share).astype(int) for share in (0.8, 0.2)]
    found = attack(*(predictions(rng.beta(2 + 20 * each, 2), each) for each in labels))
    assert found.auc == pytest.approx(0.5, abs=0.025)
    assert not found.leaks


def test_a_patient_counts_once_and_too_few_give_no_hit_rate():
    members = predictions(np.r_[np.full(50, 0.9), 0.1], np.zeros(51, int), ["x"] * 50 + ["y"])
    found = attack(members, predictions(np.linspace(0.3, 0.7, 99), np.zeros(99, int)))
    assert (found.members, found.others, found.auc, found.hit_rate) == (2, 99, 0.5, None)
