"""A membership-inference attack: can a model's confidence tell who it was trained on?"""

import numpy as np

from peerward_agent.attack import Attack
from peerward_agent.report.delong import auc_and_variance, share_below
from peerward_agent.report.predictions import Floats, Predictions

FALSE_ALARMS = 0.01


def attack(members: Predictions, others: Predictions) -> Attack:
    """By patient. The attacker has the patient's images and labels, and the model."""
    both = members, others
    probabilities = np.concatenate([side.probabilities for side in both])
    ranks = _ranks(probabilities, np.concatenate([s.targets for s in both]), members.multi_label)
    inside, outside = (
        np.bincount(side.owners, part) / np.bincount(side.owners)
        for side, part in zip(both, np.split(ranks, [len(members)]), strict=True)
    )
    guesses = np.concatenate([inside, outside])[:, None]
    names = np.arange(len(guesses)).astype(str)
    truth = (np.arange(len(guesses)) < len(inside))[:, None]
    scored = Predictions(("member",), True, names, names, truth.astype(float), guesses, truth)
    auc, variance = auc_and_variance(scored, [0])
    allowed = int(FALSE_ALARMS * len(outside))
    return Attack(
        members=len(inside),
        others=len(outside),
        auc=auc,
        error=None if variance is None else variance**0.5,
        hit_rate=float((inside > np.sort(outside)[-1 - allowed]).mean()) if allowed else None,
    )


def _ranks(probabilities: Floats, targets: Floats, multi_label: bool) -> Floats:
    """How sure the model is of each case's labels, among the cases that have the same label.

    Otherwise a class that is easy for all would pass for one that was learned by heart.
    """
    # What the other classes get still tells cases apart where their own has been rounded to one.
    doubts = -probabilities if multi_label else probabilities @ (1 - np.eye(targets.shape[1]))
    total, counted = np.zeros(len(targets)), np.zeros(len(targets))
    for doubt, target in zip(doubts.T, targets.T, strict=True):
        for side in (1, 0) if multi_label else (1,):
            alike = target == side
            sure = -doubt[alike] if side else doubt[alike]
            total[alike] += share_below(sure, sure)
            counted[alike] += 1
    return np.where(counted > 0, total / np.maximum(counted, 1), 0.5)
