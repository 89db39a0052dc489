"""A model's output, case by case. Every local score derives from it, and it stays at the site."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from peerward_agent.files import replacing
from peerward_agent.imaging.cases import Cases
from peerward_agent.report.traits import Traits, traits_of
from peerward_protocol.aggregates import TRAITS, Trait, in_order

Floats = NDArray[np.float64]
Mask = NDArray[np.bool]
Indices = NDArray[np.intp]

_ARRAYS = "ids", "patients", "targets", "probabilities", "calls"


@dataclass(frozen=True, eq=False)
class Predictions:
    classes: tuple[str, ...]
    multi_label: bool
    ids: NDArray[np.str_]
    patients: NDArray[np.str_]
    targets: Floats
    """[cases, classes]: 1, 0, or NaN where the label is not known."""
    probabilities: Floats
    calls: Mask
    """The classes that the model calls for each case."""
    traits: Traits = field(default_factory=dict)

    @classmethod
    def of(cls, cases: Cases, probabilities: NDArray[np.floating], multi_label: bool) -> Self:
        return cls(
            cases.classes,
            multi_label,
            np.array([case.id for case in cases], str),
            np.array([case.patient for case in cases], str),
            cases.targets.astype(float),
            probabilities.astype(float),
            decide(probabilities, multi_label),
            traits_of(cases),
        )

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def owners(self) -> Indices:
        """Each case's patient, numbered from zero."""
        return np.unique(self.patients, return_inverse=True)[1]

    def count_patients(self, among: Mask | None = None) -> int:
        return len(np.unique(self.owners if among is None else self.owners[among]))

    def classes_with(self, patients: int) -> list[int]:
        """Those that this many patients have, and this many do not."""
        return [
            at
            for at, truth in enumerate(self.targets.T)
            if min(self.count_patients(truth == side) for side in (0, 1)) >= max(patients, 1)
        ]

    def leading(self) -> list[str]:
        """Each case's called class. Of several findings, or of none, the most probable."""
        return [self.classes[at] for at in (self.probabilities + self.calls).argmax(axis=1)]

    def select(self, which: Mask | Indices) -> Self:
        arrays: dict[str, Any] = {name: getattr(self, name)[which] for name in _ARRAYS}
        return replace(self, **arrays, traits={t: of[which] for t, of in self.traits.items()})

    def groups(self, trait: Trait) -> Iterator[tuple[str, Self]]:
        if trait in self.traits:
            for name in in_order(trait, self.traits[trait].tolist()):
                yield name, self.select(self.traits[trait] == name)

    def save(self, path: Path) -> None:
        arrays: dict[Any, Any] = {n: getattr(self, n) for n in ("classes", "multi_label", *_ARRAYS)}
        arrays.update(self.traits)
        with replacing(path, private=True) as draft, draft.open("wb") as file:
            np.savez_compressed(file, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path, allow_pickle=False) as saved:
            return cls(
                tuple(saved["classes"].tolist()),
                bool(saved["multi_label"]),
                **{name: saved[name] for name in _ARRAYS},
                traits={trait: saved[trait] for trait in TRAITS if trait in saved},
            )


def decide(probabilities: NDArray[np.floating], multi_label: bool) -> Mask:
    """The most probable class, or each finding that is as likely as not."""
    if multi_label:
        return probabilities >= 0.5
    return np.asarray(np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None])
