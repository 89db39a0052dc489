"""Predictions drawn from a known model, with no network."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax

from peerward_agent.imaging.cases import MASKED, Case, Cases
from peerward_agent.report.predictions import Predictions, decide
from peerward_protocol.settings import StudySettings


def given(targets, chances, multi_label=False, patients=None):
    targets, chances = np.asarray(targets, float), np.asarray(chances, float)
    ids = np.array([f"case-{n}" for n in range(len(targets))])
    patients = range(len(ids)) if patients is None else patients
    return Predictions(
        tuple("abcdefghijklmnopqrstuvwxyz"[: targets.shape[1]]),
        multi_label,
        ids,
        np.array([f"patient-{patient}" for patient in patients]),
        targets,
        chances,
        decide(chances, multi_label),
    )


def draw(seed, cases, shares=(0.5, 0.3, 0.2), skill=1.5, multi_label=False, labels_seed=None):
    """The model's probabilities are exactly true for equally common classes."""
    rng = np.random.default_rng(seed)
    labels = np.random.default_rng([seed if labels_seed is None else labels_seed, 1])
    noise = rng.normal(size=(cases, len(shares)))
    if multi_label:
        targets = (labels.random(noise.shape) < shares).astype(float)
        chances = expit(skill * (skill * (targets - 0.5) + noise))
        targets[:, 1:][labels.random((cases, len(shares) - 1)) < 0.2] = np.nan
        return given(targets, chances, True)
    targets = np.eye(len(shares))[labels.choice(len(shares), cases, p=shares)]
    return given(targets, softmax(skill * (skill * targets + noise), axis=1))


def with_traits(predictions, seed=0):
    rng, size = np.random.default_rng(seed), len(predictions)
    traits = {
        "sex": rng.choice(["female", "male", "unknown"], size, p=[0.5, 0.47, 0.03]),
        "age": rng.choice(["18 to 39", "40 to 59", "60 to 79"], size),
        "view": rng.choice(["PA", "AP"], size, p=[0.8, 0.2]),
        "scanner": rng.choice(["Acme DX 1", "Acme DX 2"], size),
    }
    return replace(predictions, traits=traits)


def repeated(predictions, times):
    """Each patient with that many copies of their one image."""
    return predictions.select(np.repeat(np.arange(len(predictions)), times))


def cases_of(predictions, split):
    cases = [
        Case(
            *(str(predictions.ids[at]), str(predictions.patients[at])),
            tuple(np.nan_to_num(predictions.targets[at], nan=MASKED).astype(int).tolist()),
            *(split, f"image-{at}.png", (), None, "", 0, 1),
            {trait: str(of[at]) for trait, of in predictions.traits.items() if trait != "age"},
        )
        for at in range(len(predictions))
    ]
    return Cases(cases, predictions.classes, 32)


def settings_of(predictions, name="study"):
    task = "multi-label" if predictions.multi_label else "single-label"
    return StudySettings(name=name, classes=predictions.classes, task=task)
