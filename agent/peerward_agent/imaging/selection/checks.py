"""What a person should know about a site's cases before a model learns from them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from peerward_agent.imaging.cases import MASKED
from peerward_agent.imaging.header import FRONTAL
from peerward_agent.imaging.names import plain
from peerward_agent.imaging.notes import Cause, Notes, counted, some
from peerward_agent.imaging.selection.candidates import Candidate
from peerward_agent.imaging.tables.labels import Task
from peerward_protocol.data_settings import DataSettings

FEW_CASES = 10
_FEW_FAILURES = 10
_PREDICTABLE = 0.8


def mask_unlabelled(cases: Sequence[Candidate], task: Task, in_words: bool, notes: Notes) -> None:
    """A site that never names a finding has not said that its patients are free of it."""
    if not task.multi_label or not cases:
        return
    said = [set(column) for column in zip(*(case.labels for case in cases), strict=True)]
    never = {at for at, seen in enumerate(said) if seen == {MASKED} or (in_words and 1 not in seen)}
    if len(never) == len(task.classes):
        notes.fail(
            f"No image has any of the study's classes ({some(task.classes, 20)}). "
            "Map your own words to them with --labels WORD=CLASS."
        )
    elif never:
        names = some((f'"{task.classes[at]}"' for at in sorted(never)), 20)
        notes.warn(
            f"Never labelled here, and so masked from this site's training: {names}. "
            "If you have your own word or column for one, give it with --labels WORD=CLASS."
        )
    for case in cases if never else ():
        case.labels = tuple(MASKED if at in never else v for at, v in enumerate(case.labels))


def check(
    cases: Sequence[Candidate], read: int, task: Task, data: DataSettings, notes: Notes
) -> None:
    """`read` counts the originals that could be decoded, wanted or not."""
    _failures(read, notes)
    if blank := notes.causes[Cause.BLANK]:
        notes.warn(f"Left out {counted(blank, 'blank image')}.")
    if not cases:
        return
    _patients(cases, notes)
    _pictures(cases, data, notes)
    for at, name in enumerate(task.classes):
        labels = Counter(case.labels[at] for case in cases)
        if labels[1] < FEW_CASES and labels[MASKED] < len(cases):
            notes.warn(
                f'Class "{name}" has too few cases to learn or score here: {labels[1]}, '
                f"where {FEW_CASES} is the least."
            )
    _shortcut(cases, task, "source", lambda case: case.row.source, notes)
    _shortcut(cases, task, "scanner", lambda c: c.row.scanner or c.prepared.header.scanner, notes)


def _failures(read: int, notes: Notes) -> None:
    unreadable, missing = notes.causes[Cause.UNREADABLE], notes.causes[Cause.NOT_FOUND]
    failed, total = unreadable + missing, unreadable + missing + read
    text = (
        f"Of {counted(total, 'image')}, {unreadable:,} could not be read and {missing:,} not found."
    )
    if failed > max(_FEW_FAILURES, total / 20) or failed > max(2, total / 3) or failed == total > 0:
        where = (
            "Say where the images are with --images or --pacs, and name their column with --columns"
        )
        remedy = where if missing else "Export them again"
        notes.fail(f"{text} That is too many to go on without. {remedy}, or remove their rows.")
    elif failed:
        notes.warn(f"{text} They are skipped.")


def _patients(cases: Sequence[Candidate], notes: Notes) -> None:
    if unknown := sum(not case.patient_known for case in cases):
        notes.warn(
            f"The patient is unknown for {unknown:,} of {counted(len(cases), 'image')}. One "
            "patient may then be in both training and test, and scores may be too high. "
            'Add a "patient" column.'
        )
    originals = Counter(patient for patient, _ in {(c.patient, c.prepared.content) for c in cases})
    if max(originals.values()) > max(FEW_CASES, originals.total() / 2):
        notes.warn(
            "Over half of the images have the same patient id, and so are on one side of the "
            'split. If that id is a placeholder, add a "patient" column.'
        )


def _pictures(cases: Sequence[Candidate], data: DataSettings, notes: Notes) -> None:
    lateral = [case.name for case in cases if case.view == "lateral"]
    others = any(case.view in (*FRONTAL, "") and not case.prepared.is_ct for case in cases)
    if lateral and others and not data.views:
        notes.warn(
            f"{counted(len(lateral), 'lateral view')} among frontal ones: {some(lateral)}. "
            'A plan leaves them out with views = ["frontal"].'
        )
    if elsewhere := [case.name for case in cases if case.prepared.header.other_body_part]:
        notes.warn(f"These say that they show another part than the chest: {some(elsewhere)}.")
    ct = [case for case in cases if case.prepared.is_ct]
    if 0 < len(ct) < len(cases):
        notes.warn(f"{counted(len(ct), 'CT case')} among {len(cases) - len(ct):,} that are not CT.")
    if missed := [case.name for case in ct if case.prepared.lungs_missed]:
        notes.warn(f"No lungs were found in these, so they are not cropped: {some(missed)}.")
    if damaged := {case.row.name: None for case in cases if case.prepared.damaged_slices}:
        notes.warn(f"Unreadable slices were left out of {some(damaged)}.")


def _shortcut(
    cases: Sequence[Candidate],
    task: Task,
    what: str,
    value: Callable[[Candidate], str],
    notes: Notes,
) -> None:
    spelt = {name: plain(name) for name in set(map(value, cases))}
    if len(set(spelt.values())) < 2:
        return
    origins = [spelt[value(case)] for case in cases]
    scores = {
        name: _predictability(Counter(zip(origins, (c.labels[at] for c in cases), strict=True)))
        for at, name in enumerate(task.classes)
    }
    if found := [f'"{name}" ({score:.0%})' for name, score in scores.items() if score]:
        notes.warn(
            f"The label is predictable from the {what} alone, with this balanced accuracy: "
            f"{some(found, 10)}. A model can score well by learning the {what}, not the disease."
        )


def _predictability(counts: Counter[tuple[str, int]]) -> float | None:
    """The balanced accuracy of guessing each label from the other cases of the same origin,
    if that is both high and beyond chance."""
    totals = [sum(n for (_, label), n in counts.items() if label == side) for side in (0, 1)]
    if min(totals) < 2:
        return None
    score = sum(
        n / totals[label] / 2
        for (origin, label), n in counts.items()
        if label != MASKED
        and (n - 1) / (totals[label] - 1) > counts[origin, 1 - label] / totals[1 - label]
    )
    chance = 0.5 + 3 * math.sqrt(1 / totals[0] + 1 / totals[1]) / 4
    return score if score >= max(_PREDICTABLE, chance) else None
