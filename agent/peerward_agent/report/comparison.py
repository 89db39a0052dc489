"""Models side by side on the same test patients, and whether joining was worth it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from peerward_agent.report.bootstrap import DRAWS, Bootstrap, Estimate, estimate
from peerward_agent.report.delong import delong_p
from peerward_agent.report.predictions import Predictions
from peerward_agent.report.scores import draw_scores, macro

ALONE, FEDERATED, TUNED = "Trained alone", "Federated", "Federated, then tuned here"
COMPARED = "auc", "balanced_accuracy"
MARGIN = 0.01
"""A difference in AUC that is too small to matter."""
FEWEST_PATIENTS = 10
"""With fewer on a side, neither the bootstrap nor DeLong's test keeps its error rate."""

Verdict = Literal["better", "worse", "the same", "cannot tell"]


@dataclass(frozen=True)
class Difference:
    model: str
    against: str
    auc: Estimate
    balanced_accuracy: Estimate
    p: float | None
    """Of DeLong's test."""
    verdict: Verdict


@dataclass(frozen=True)
class Comparison:
    patients: int
    models: dict[str, dict[str, Estimate]]
    differences: list[Difference]
    answer: str = ""


def worth_joining(
    alone: Predictions, federated: Predictions, tuned: Predictions | None, draws: int = DRAWS
) -> Comparison:
    """The answer rests on one comparison that is fixed beforehand: federated against alone."""
    models, pairs = {ALONE: alone, FEDERATED: federated}, [(FEDERATED, ALONE)]
    if tuned is not None:
        models[TUNED] = tuned
        pairs += [(TUNED, ALONE), (TUNED, FEDERATED)]
    comparison = compare(models, pairs, draws)
    if federated.classes_with(FEWEST_PATIENTS):
        return replace(comparison, answer=_answer(comparison))
    answer = (
        f"The data cannot tell. A verdict needs {FEWEST_PATIENTS} test patients with a class and"
        f" {FEWEST_PATIENTS} without it. No class has that among this site's"
        f" {comparison.patients:,}."
    )
    return replace(comparison, answer=answer)


def compare(
    models: Mapping[str, Predictions], pairs: Sequence[tuple[str, str]], draws: int = DRAWS
) -> Comparison:
    """Every model meets the same draws, so the differences are paired."""
    first, *others = models.values()
    if not all(np.array_equal(first.ids, other.ids) for other in others):
        raise ValueError("models are compared on the same cases, in the same order")
    bootstrap = Bootstrap(first.owners, draws)
    drawn = {name: draw_scores(model, bootstrap) for name, model in models.items()}
    scores = {name: {key: estimate(of[key]) for key in COMPARED} for name, (of, _) in drawn.items()}
    common, differences = first.classes_with(FEWEST_PATIENTS), []
    for model, against in pairs:
        (ours, our_classes), (theirs, their_classes) = drawn[model], drawn[against]
        auc, accuracy = (estimate(ours[key] - theirs[key]) for key in COMPARED)
        p = delong_p(models[model], models[against])
        verdict = _verdict(auc, p) if common else "cannot tell"
        if verdict != "cannot tell" and common != first.classes_with(1):
            # Every draw has the same few patients of a rare class, so the rest must agree.
            gain = macro([our_classes[at]["auc"] - their_classes[at]["auc"] for at in common])
            borne_out = _verdict(estimate(gain), delong_p(models[model], models[against], common))
            verdict = verdict if verdict == borne_out else "cannot tell"
        differences.append(Difference(model, against, auc, accuracy, p, verdict))
    return Comparison(first.count_patients(), scores, differences)


def _verdict(auc: Estimate, p: float | None) -> Verdict:
    """DeLong's test can only veto. It has no answer where a class has a single patient."""
    if auc.low is None or auc.high is None:
        return "cannot tell"
    if auc.low > -MARGIN and auc.high < MARGIN:
        return "the same"
    if (auc.low > 0 or auc.high < 0) and (p is None or p < 0.05):
        return "better" if auc.low > 0 else "worse"
    return "cannot tell"


def _answer(comparison: Comparison) -> str:
    joining, *tuning = comparison.differences
    patients = f"this site's {comparison.patients:,} test patients"
    own = "the model that this site trained alone"
    sentences = [
        {
            "better": f"Yes. On {patients}, the federated model is better than {own}",
            "worse": f"Not as it stands. On {patients}, the federated model is worse than {own}",
            "the same": f"It made no difference that matters. On {patients}, the federated model"
            f" is as good as {own}",
            "cannot tell": f"The data cannot tell. On {patients}, the federated model may be"
            f" better or worse than {own}",
        }[joining.verdict]
        + _by_how_much(joining)
    ]
    rivals = (
        ("Tuned further on this site's cases, it", "the one trained alone"),
        ("That tuned model", "the federated one"),
    )
    for difference, (subject, other) in zip(tuning, rivals, strict=False):
        said = {
            "better": "is better than",
            "worse": "is worse than",
            "the same": "is as good as",
            "cannot tell": "may be better or worse than",
        }[difference.verdict]
        sentences.append(f"{subject} {said} {other}{_by_how_much(difference)}")
    return " ".join(sentences)


def _by_how_much(difference: Difference) -> str:
    auc = difference.auc
    if auc.low is None or auc.high is None:
        return f" (AUC {auc.value:+.3f}, with no interval)."
    outside = difference.verdict == "cannot tell" and (auc.low > 0 or auc.high < 0)
    doubt = ", on too few patients to trust it" if outside else ""
    return f" (AUC {auc.value:+.3f}, 95% interval {auc.low:+.3f} to {auc.high:+.3f}{doubt})."
