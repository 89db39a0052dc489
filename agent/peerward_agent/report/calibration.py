"""From the shared model's output to probabilities that are true at one place, and to its calls.

There are two steps. A fit on validation patients corrects the model's confidence and its lean
towards a class, and still assumes equally common classes. A prevalence then makes that a risk.
Calls are made between the two, so a restated prevalence changes no call, and a rare disease is
still called.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from peerward_agent.imaging.notes import some
from peerward_agent.report import odds
from peerward_agent.report.predictions import Floats, Predictions, decide
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings
from peerward_protocol.values import Count, Value

RUNGS = 100

Prevalence = Annotated[float, Field(gt=0, lt=1)]


class ClassFit(Value):
    slope: float = Field(default=1, gt=0, le=1000)
    offset: float = Field(default=0, ge=-1000, le=1000)
    prevalence: Prevalence | None = None
    """None if no validation case had this finding labelled."""
    ladder: tuple[float, ...] = ()
    """The log odds that give a sensitivity of 1%, 2%, ... 100%. Empty with too few patients."""


class Calibration(Value):
    """The default leaves a model's output as it is. Everything is keyed by class."""

    patients: Count = 0
    fit: dict[str, ClassFit] = Field(default_factory=dict)
    stated_prevalence: dict[str, Prevalence] = Field(default_factory=dict)
    sensitivity: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(default_factory=dict)

    @property
    def source(self) -> Literal["none", "validation", "prevalence"]:
        return "prevalence" if self.stated_prevalence else "validation" if self.fit else "none"

    def choosing(
        self,
        settings: StudySettings,
        prevalence: Mapping[str, float],
        sensitivity: Mapping[str, float],
    ) -> Self:
        """With a stated prevalence, or thresholds for a sensitivity, in place of earlier ones."""
        chosen = self.model_copy(
            update={
                "stated_prevalence": dict(prevalence or self.stated_prevalence),
                "sensitivity": dict(sensitivity or self.sensitivity),
            }
        )
        chosen.check(settings)
        return chosen

    def check(self, settings: StudySettings) -> None:
        classes, stated = set(settings.classes), self.stated_prevalence
        if {*self.fit, *stated, *self.sensitivity} - classes or 0 < len(self.fit) < len(classes):
            raise InputError("The model's calibration is for other classes. Export it again.")
        if not settings.multi_label:
            check_prevalences_add_up(stated, settings)
            if len(self.sensitivity) > 1:
                raise InputError(
                    "This model calls one class an image, so only one class can be given a"
                    " sensitivity."
                )
        for name in self.sensitivity:
            if not self.fit or len(self.fit[name].ladder) != RUNGS:
                raise InputError(
                    f'A threshold for "{name}" is chosen on validation patients who have it, and'
                    f" this model has met {'too few' if self.fit else 'none'}. Give labelled"
                    " images that it never trained on with --validation DATA."
                )

    def apply(self, raw: Predictions) -> Predictions:
        if self.source == "none":
            return raw
        evidence, prior = self.evidence(raw), self.prevalence(raw.classes, raw.multi_label)
        if raw.multi_label:
            even, risk = odds.expit(evidence), odds.expit(evidence + odds.logit(prior))
        else:
            even, risk = odds.softmax(evidence), odds.softmax(evidence + odds.log(prior))
        calls = decide(even, raw.multi_label)
        for name in self.sensitivity:
            at = raw.classes.index(name)
            reached = log_odds(evidence, at, raw.multi_label) >= self.threshold(name)
            if not raw.multi_label:
                evidence[:, at] = np.where(reached, np.inf, -np.inf)
                calls = decide(evidence, multi_label=False)
            calls[:, at] = reached
        return replace(raw, probabilities=risk, calls=calls)

    def evidence(self, raw: Predictions) -> Floats:
        """Logits, for equally common classes."""
        fits = [self.fit.get(name, ClassFit()) for name in raw.classes]
        logits = (odds.logit if raw.multi_label else odds.log)(raw.probabilities)
        return np.asarray(logits * [fit.slope for fit in fits] + [fit.offset for fit in fits])

    def prevalence(self, classes: tuple[str, ...], multi_label: bool) -> Floats:
        """Single-label classes that were not stated share the rest, as in validation or evenly."""
        shares = np.array([self.fit.get(name, ClassFit()).prevalence or 0.5 for name in classes])
        stated = np.array([self.stated_prevalence.get(name, 0) for name in classes])
        if not multi_label and not stated.all():
            shares *= (1 - stated.sum()) / shares[stated == 0].sum()
        return np.where(stated > 0, stated, shares)

    def threshold(self, name: str) -> float:
        return self.fit[name].ladder[
            max(math.ceil(round(self.sensitivity[name] * RUNGS, 6)), 1) - 1
        ]

    def describe(self, settings: StudySettings) -> str:
        """What every output says of its probabilities and calls."""
        return " ".join([*self._of_probabilities(settings), *self._of_calls(settings)])

    def as_json(self, settings: StudySettings) -> dict[str, object]:
        shares = self.prevalence(settings.classes, settings.multi_label).tolist()
        return {
            "source": self.source,
            "validation_patients": self.patients,
            "prevalence": dict(zip(settings.classes, shares, strict=True)),
            "sensitivity": self.sensitivity,
            "description": self.describe(settings),
        }

    def _of_probabilities(self, settings: StudySettings) -> list[str]:
        even = "each finding is as likely as not"
        if self.source == "none":
            return [
                "The probabilities are not recalibrated: they assume that"
                f" {even if settings.multi_label else 'all classes are equally common'}, so they"
                " are not a patient's risk."
            ]
        classes, stated = settings.classes, self.stated_prevalence
        shares = dict(zip(classes, self.prevalence(classes, settings.multi_label), strict=True))
        fitted = [name for name, fit in self.fit.items() if fit.prevalence]
        untouched = [n for n in classes if settings.multi_label and n not in (*fitted, *stated)]
        on = f" on {self.patients:,} validation patients," if self.fit else ""
        listed = some((f"{n} {percent(shares[n])}" for n in classes if n not in untouched), 20)
        whose = "a stated prevalence" if stated else "their prevalence"
        lines = [f"The probabilities are recalibrated{on} to {whose} ({listed})."]
        if scarce := [name for name in fitted if not self.fit[name].ladder]:
            lines.append(f"With so few patients, the fit is rough for {some(scarce, 20)}.")
        if untouched:
            lines.append(f"For {some(untouched, 20)} they still assume that {even}.")
        return lines

    def _of_calls(self, settings: StudySettings) -> list[str]:
        lines, shares = [], self.prevalence(settings.classes, settings.multi_label)
        for name, sensitivity in self.sensitivity.items():
            where = "at the threshold"
            if settings.multi_label or len(shares) == 2:
                prior = odds.logit(shares[settings.classes.index(name)])
                where = f"from a probability of {odds.expit(self.threshold(name) + prior):.3g},"
                where += " the threshold"
            lines.append(
                f'"{name}" is called {where} that found {percent(sensitivity)} of its validation'
                " cases or more."
            )
        if settings.multi_label:
            level = "0.5" if self.source == "none" else "its prevalence"
            rule = f"a finding is called when its probability reaches {level}."
        elif self.source == "none":
            rule = "the most probable class is called."
        else:
            rule = (
                "the class whose probability is the greatest multiple of its prevalence is called."
            )
        return [*lines, f"Otherwise, {rule}" if lines else rule.capitalize()]


def check_prevalences_add_up(stated: Mapping[str, float], settings: StudySettings) -> None:
    total, whole = sum(stated.values()), len(stated) == len(settings.classes)
    if abs(total - 1) > 0.011 if whole else total > 1 - 1e-9:
        raise InputError(
            f"The prevalences add up to {percent(total)}. An image has one class, so together"
            f" they must {'make 100%' if whole else 'leave a share for the other classes'}."
        )


def log_odds(evidence: Floats, at: int, multi_label: bool) -> Floats:
    """Of one class against the rest."""
    rest = 0 if multi_label else np.logaddexp.reduce(np.delete(evidence, at, axis=1), axis=1)
    return np.asarray(evidence[:, at] - rest)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"
