"""Dealing one data set out to simulated sites. A patient's cases stay together."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from peerward_agent.harness import MAX_SITES
from peerward_agent.imaging.cases import Case, Cases
from peerward_protocol.errors import InputError

FEWEST_PATIENTS = 5
_DRAWS = 1000

Patients = list[list[Case]]


@dataclass(frozen=True)
class Partition:
    """Even shares of each class, unless there is an `alpha` or a `column`."""

    sites: int | None
    alpha: float | None = None
    column: str | None = None

    @classmethod
    def parse(cls, sites: int | None, split: str) -> "Partition":
        kind, _, argument = (part.strip() for part in split.partition(":"))
        if kind == "column" and argument:
            return cls(sites, column=argument)
        if sites is None:
            raise InputError("Say how many sites to deal --data out to, with --sites N.")
        if split == "iid":
            return cls(sites)
        try:
            if kind == "dirichlet" and 0 < float(argument) < np.inf:
                return cls(sites, alpha=float(argument))
        except ValueError:
            pass
        raise InputError(f'--split is iid, dirichlet:0.5 or column:NAME, and not "{split}".')

    def deal(self, cases: Cases, seed: int) -> list[list[Case]]:
        patients: defaultdict[str, list[Case]] = defaultdict(list)
        for case in cases:
            patients[case.patient].append(case)
        if self.column:
            hands = self._by_column(list(patients.values()), self.column)
        else:
            hands = self._by_class(list(patients.values()), np.random.default_rng(seed))
        return [[case for patient in hand for case in patient] for hand in hands]

    def _by_column(self, patients: Patients, column: str) -> list[Patients]:
        hands: defaultdict[str, Patients] = defaultdict(list)
        for patient in patients:
            value, *others = {case.columns[column].strip().casefold() for case in patient}
            if others or not value:
                raise InputError(
                    f'The patient of {patient[0].image} needs one value in the column "{column}".'
                )
            hands[value].append(patient)
        if not 2 <= len(hands) <= MAX_SITES or self.sites not in (None, len(hands)):
            raise InputError(
                f'The column "{column}" has {len(hands)} different values, and must have one for'
                f" each of {self.sites or f'2 to {MAX_SITES}'} sites."
            )
        if small := [value for value, hand in hands.items() if len(hand) < FEWEST_PATIENTS]:
            raise InputError(f'Under {FEWEST_PATIENTS} patients have "{small[0]}" in "{column}".')
        return [hands[value] for value in sorted(hands)]

    def _by_class(self, patients: Patients, rng: np.random.Generator) -> list[Patients]:
        assert self.sites is not None
        patients = sorted((patients[i] for i in rng.permutation(len(patients))), key=_labels_of)
        _, sizes = np.unique(
            [_labels_of(patient) for patient in patients], axis=0, return_counts=True
        )
        for _ in range(_DRAWS if self.alpha else 1):
            owners = np.arange(len(patients)) % self.sites
            if self.alpha:
                shares = rng.dirichlet([self.alpha] * self.sites, len(sizes))
                drawn = zip(sizes, shares, strict=True)
                owners = np.concatenate([rng.choice(self.sites, size, p=p) for size, p in drawn])
            if np.bincount(owners, minlength=self.sites).min() >= FEWEST_PATIENTS:
                return [
                    [patients[i] for i in np.flatnonzero(owners == site)]
                    for site in range(self.sites)
                ]
        raise InputError(
            f"{len(patients)} patients cannot give each of {self.sites} sites {FEWEST_PATIENTS}"
            " with this --split. Use fewer sites, or a more even split."
        )


def _labels_of(patient: list[Case]) -> tuple[int, ...]:
    return patient[0].labels
