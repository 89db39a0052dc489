"""What a site may share of its scores. None is withheld, or undefined, at that site.

Classes are in the plan's order, so that a summary carries no text but scanners' names.
"""

from collections.abc import Iterable
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, model_validator

from peerward_protocol.settings import StudySettings
from peerward_protocol.values import Name, Value

Trait = Literal["sex", "age", "view", "scanner"]
TRAITS: tuple[Trait, ...] = get_args(Trait)
UNKNOWN = "unknown"
AGE_BANDS = {0: "under 18", 18: "18 to 39", 40: "40 to 59", 60: "60 to 79", 80: "80 and over"}
_GROUPS: dict[Trait, tuple[str, ...]] = {
    "sex": ("female", "male", "other", UNKNOWN),
    "age": (*AGE_BANDS.values(), UNKNOWN),
    "view": ("PA", "AP", "frontal", "lateral", UNKNOWN),
}

MAX_CLASSES = 1000
MAX_MATRIX = 32
"""A single-label study of more classes shares no confusion matrix."""
MAX_SCANNERS = 20
ROC_STEPS = 20

Share = Annotated[float, Field(ge=0, le=1)]
Tally = Annotated[int, Field(ge=0, lt=10**9)]


class ValidationSummary(Value):
    """One round's model on a site's validation patients."""

    cases: Tally
    patients: Tally
    loss: float = Field(ge=0, le=100)
    classes: int = Field(ge=0, le=MAX_CLASSES)
    """How many classes had patients enough to count in the two means below."""
    auc: Share | None
    balanced_accuracy: Share | None


class Auc(Value):
    value: Share
    variance: Share | None
    classes: int = Field(ge=1, le=MAX_CLASSES)
    """How many classes it is the mean of."""


class Group(Value):
    trait: Trait
    name: Name
    cases: Tally
    auc: Auc | None = None

    @model_validator(mode="after")
    def _from_the_list(self) -> Self:
        if self.name not in _GROUPS.get(self.trait, (self.name,)):
            raise ValueError(f"no such {self.trait}")
        return self


class Part(Value):
    """One side of the split. Groups that are withheld are not named."""

    cases: Tally
    patients: Tally
    groups: tuple[Group, ...] = Field(
        default=(), max_length=MAX_SCANNERS + sum(map(len, _GROUPS.values()))
    )

    @model_validator(mode="after")
    def _adds_up(self) -> Self:
        counts = (sum(g.cases for g in self.groups if g.trait == trait) for trait in TRAITS)
        if max(self.patients, *counts) > self.cases:
            raise ValueError("there are more patients, or cases in groups, than cases")
        if len({(group.trait, group.name) for group in self.groups}) < len(self.groups):
            raise ValueError("a group is listed twice")
        return self


class Exclusion(Value):
    cause: Name
    images: Tally


class ClassSummary(Value):
    cases: Tally | None
    auc: Auc | None
    roc: tuple[Share, ...] = Field(max_length=ROC_STEPS + 1)
    """Sensitivities, at false positive rates evenly spaced from 0 to 1."""
    confusion: tuple[Tally | None, ...] = Field(max_length=MAX_MATRIX)
    """Single-label: this class's cases by the class called. Multi-label: TP, FN, FP, TN."""


class FinalSummary(Value):
    """A site's participants, and the final model on its test patients."""

    excluded: tuple[Exclusion, ...] = Field(max_length=32)
    train: Part | None
    validation: Part | None
    test: Part | None
    auc: Auc | None = None
    classes: tuple[ClassSummary, ...] = Field(default=(), max_length=MAX_CLASSES)

    def fits(self, settings: StudySettings) -> bool:
        """Whether it has the shape that this study gives it. Check a peer's before using it."""
        count = len(settings.classes)
        cells = 4 if settings.multi_label else count if count <= MAX_MATRIX else 0
        return len(self.classes) in (0, count) and all(
            len(one.confusion) == cells for one in self.classes
        )


def in_order(trait: Trait, names: Iterable[str]) -> list[str]:
    """Each once, as a table lists them."""
    found = set(names)
    listed = _GROUPS.get(trait) or (*sorted(found - {UNKNOWN}), UNKNOWN)
    return [name for name in listed if name in found]
