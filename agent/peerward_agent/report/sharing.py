"""From a site's predictions to the summaries that may leave it.

Nothing in them rests on fewer patients than the site's minimum. A count rests on the patients
that it counts, and a score on those of its smaller side.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging.cases import Cases
from peerward_agent.report import odds
from peerward_agent.report.curves import confusion_cells, roc
from peerward_agent.report.delong import auc_and_variance
from peerward_agent.report.predictions import Mask, Predictions
from peerward_agent.report.traits import Traits, traits_of
from peerward_protocol.aggregates import (
    MAX_MATRIX,
    MAX_SCANNERS,
    ROC_STEPS,
    Auc,
    ClassSummary,
    Exclusion,
    FinalSummary,
    Group,
    Part,
    ValidationSummary,
    in_order,
)


def summarise_validation(predictions: Predictions, minimum: int) -> ValidationSummary | None:
    """None if there are too few patients to share anything."""
    if (patients := predictions.count_patients()) < max(minimum, 1):
        return None
    truth, chance, classes = predictions.targets, predictions.probabilities, []
    likelihoods = [chance[truth == 1]]
    if predictions.multi_label:
        likelihoods.append(1 - chance[truth == 0])
    for at in (counted := predictions.classes_with(minimum)):
        sides = (1, 0) if predictions.multi_label else (1,)
        classes += [np.mean(predictions.calls[truth[:, at] == side, at] == side) for side in sides]
    return ValidationSummary(
        cases=len(predictions),
        patients=patients,
        loss=round(abs(float(odds.log(np.concatenate(likelihoods)).mean())), 3),
        classes=len(counted),
        auc=round(auc_and_variance(predictions, counted)[0], 3) if counted else None,
        balanced_accuracy=round(float(np.mean(classes)), 3) if counted else None,
    )


def summarise_site(
    cases: Cases, excluded: Mapping[str, int], test: Predictions | None, minimum: int
) -> FinalSummary:
    """`excluded` is `Findings.excluded`. `test` is None where the test patients were not scored."""

    def unscored(part: Cases) -> Part | None:
        return _part(np.array([c.patient for c in part], str), traits_of(part), None, minimum)

    summary = FinalSummary(
        excluded=_exclusions(excluded, minimum),
        train=unscored(cases.part("train")),
        validation=unscored(cases.part("validation")),
        test=_part(test.patients, test.traits, test, minimum)
        if test
        else unscored(cases.part("test")),
    )
    if not (test and summary.test):
        return summary
    auc = _auc(test, test.classes_with(minimum))
    return summary.model_copy(update={"auc": auc, "classes": _classes(test, minimum)})


def safe_counts(cells: Sequence[Mask], patients: NDArray[np.str_], least: int) -> list[int | None]:
    """The cases in each cell of a whole whose total is known; None where withheld.

    The total less the counts shown gives the withheld cells together, so the next smallest cells
    are withheld too, until those have patients enough between them.
    """
    members = [set(patients[cell].tolist()) for cell in cells]
    counts: list[int | None] = [int(cell.sum()) for cell in cells]
    hidden: set[str] = set()
    for at in sorted(range(len(cells)), key=lambda at: len(members[at])):
        if 0 < len(members[at]) < least or 0 < len(hidden) < least:
            hidden |= members[at]
            counts[at] = None
    return counts


def _part(
    patients: NDArray[np.str_], traits: Traits, scored: Predictions | None, minimum: int
) -> Part | None:
    if 0 < (count := len(np.unique(patients))) < minimum:
        return None
    groups = []
    for trait, of in traits.items():
        names = in_order(trait, of.tolist())
        counts = safe_counts([of == name for name in names], patients, minimum)
        shown = {name: cases for name, cases in zip(names, counts, strict=True) if cases}
        for name in sorted(shown, key=shown.__getitem__, reverse=True)[:MAX_SCANNERS]:
            group = scored.select(of == name) if scored else None
            auc = _auc(group, group.classes_with(minimum)) if group else None
            groups.append(Group(trait=trait, name=name, cases=shown[name], auc=auc))
    return Part(cases=len(patients), patients=count, groups=tuple(groups))


def _exclusions(excluded: Mapping[str, int], minimum: int) -> tuple[Exclusion, ...]:
    """Counted in images, as an unreadable file names no patient. No total is shared."""
    causes = {cause: images for cause, images in excluded.items() if images >= minimum}
    if (rest := sum(excluded.values()) - sum(causes.values())) >= minimum:
        causes["other causes"] = rest
    return tuple(Exclusion(cause=cause, images=n) for cause, n in causes.items() if n)


def _auc(predictions: Predictions, classes: Sequence[int]) -> Auc | None:
    if not classes:
        return None
    value, variance = auc_and_variance(predictions, classes)
    # Exact figures would give away the counts behind them.
    rounded = None if variance is None else min(float(f"{variance:.2g}"), 1)
    return Auc(value=round(value, 3), variance=rounded, classes=len(classes))


def _classes(test: Predictions, minimum: int) -> tuple[ClassSummary, ...]:
    def count(cells: Sequence[Mask]) -> list[int | None]:
        return safe_counts(cells, test.patients, minimum)

    if test.multi_label:
        totals = [count([of == 1, of == 0, np.isnan(of)])[:2] for of in test.targets.T]
    else:
        totals = [[cases] for cases in count(list(test.targets.T == 1))]
    scorable, summaries = test.classes_with(minimum), []
    for at, of_rows in enumerate(totals):
        cells: list[int | None] = []
        if test.multi_label or len(totals) <= MAX_MATRIX:
            for row, total in zip(confusion_cells(test, at), of_rows, strict=True):
                cells += [None] * len(row) if total is None else count(row)
        summaries.append(
            ClassSummary(
                cases=of_rows[0],
                auc=_auc(test, [at] if at in scorable else []),
                # Its number of steps would tell roughly what a withheld total is.
                roc=_coarse_roc(test, at, minimum) if at in scorable and all(of_rows) else (),
                confusion=tuple(cells),
            )
        )
    return tuple(summaries)


def _coarse_roc(test: Predictions, at: int, minimum: int) -> tuple[float, ...]:
    """On a grid whose every step, across and up, stands for the minimum of patients or more."""
    truth = test.targets[:, at]
    across, up = (
        min(test.count_patients(truth == side) // max(minimum, 1), ROC_STEPS) for side in (0, 1)
    )
    curve = np.interp(np.linspace(0, 1, across + 1), *roc(truth, test.probabilities[:, at]))
    return tuple((np.round(curve * up) / up).round(3).tolist())
