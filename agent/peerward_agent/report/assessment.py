"""Everything that one model's predictions on labelled cases say of it."""

from dataclasses import dataclass
from typing import Any

from peerward_agent.report.bootstrap import DRAWS, Estimate
from peerward_agent.report.curves import confusion
from peerward_agent.report.predictions import Predictions
from peerward_agent.report.scores import Scores, score
from peerward_protocol.aggregates import Trait

_GROUPED: tuple[Trait, ...] = "sex", "age", "view"


@dataclass(frozen=True)
class Subgroup:
    trait: Trait
    name: str
    predictions: Predictions
    scores: Scores


@dataclass(frozen=True)
class Assessment:
    """For this site's eyes: nothing in it is withheld."""

    predictions: Predictions
    scores: Scores
    subgroups: list[Subgroup]

    def as_json(self) -> dict[str, Any]:
        groups = [
            {"trait": group.trait, "name": group.name} | _plain(group.predictions, group.scores)
            for group in self.subgroups
        ]
        rest = {"confusion": confusion(self.predictions), "groups": groups}
        return _plain(self.predictions, self.scores) | rest


def assess(predictions: Predictions, draws: int = DRAWS) -> Assessment:
    subgroups = [
        Subgroup(trait, name, group, score(group, draws))
        for trait in _GROUPED
        for name, group in predictions.groups(trait)
    ]
    return Assessment(predictions, score(predictions, draws), subgroups)


def _plain(predictions: Predictions, scores: Scores) -> dict[str, Any]:
    return {
        "images": len(predictions),
        "patients": predictions.count_patients(),
        **_values(scores.overall),
        "classes": {name: _values(of) for name, of in scores.classes.items()},
    }


def _values(scores: dict[str, Estimate]) -> dict[str, Any]:
    intervals = {key: None if s.low is None else [s.low, s.high] for key, s in scores.items()}
    return {key: s.value for key, s in scores.items()} | {"intervals": intervals}
