"""The steps from a site's data to its cases, in order."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from peerward_agent.imaging.cases import MASKED, SPLITS, Cases
from peerward_agent.imaging.decoding.cache import pixel_file
from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.matching import gather
from peerward_agent.imaging.matching.claims import Claim
from peerward_agent.imaging.notes import Cause, Notes
from peerward_agent.imaging.selection import checks, cohort, duplicates, splits
from peerward_agent.imaging.selection.candidates import decode_claims
from peerward_agent.imaging.source import NOTHING_TO_TRAIN_ON, DataSource, Findings, Skipped
from peerward_agent.imaging.tables.labels import Task
from peerward_agent.imaging.tables.rows import UNLABELLED
from peerward_agent.imaging.tables.sheet import TABLES
from peerward_protocol.data_settings import DataSettings


def labelled_cases(
    source: DataSource,
    task: Task | None,
    data: DataSettings,
    reader: Reader,
    *,
    binding: bool,
    sides_in: Path | None = None,
) -> tuple[Cases, Findings]:
    """A `binding` run fixes the split of its patients for good; a mere check does not."""
    notes = Notes()
    task, claims, in_words = gather.from_source(source, task, data, reader, notes)
    decoded = list(decode_claims(claims, reader, notes))
    read = len({one.files for one in decoded}) + notes.causes[Cause.BLANK]
    if source.only is not None:
        wanted = set(source.only)
        decoded = [one for one in decoded if one.id in wanted]
    eligible = cohort.select(decoded, data, notes)
    merged = duplicates.merge(eligible, notes, adding_up=in_words and task.multi_label)
    checks.mask_unlabelled(merged, task, in_words, notes)
    kept = []
    for one in merged:
        if set(one.labels) <= {MASKED}:
            notes.skip(one.name, Cause.NO_LABEL, "none of its findings is known")
        else:
            kept.append(one)
    record = sides_in or reader.cache
    with splits.remembered(record, data.split, reader.disk, keep=binding) as sides:
        parts = splits.assign(kept, eligible, data.split, sides, notes, data.stratify is not False)
    checks.check(kept, read, task, data, notes)

    pixels = str(pixel_file(reader.cache, reader.rendering))
    cases = Cases(
        (one.as_case(part, pixels) for one, part in zip(kept, parts, strict=True)),
        task.classes,
        reader.rendering.size,
    )
    return cases, _findings(cases, notes)


def unlabelled_cases(
    inputs: Sequence[DataSource], classes: Sequence[str], data: DataSettings, reader: Reader
) -> tuple[Cases, list[Skipped]]:
    notes = Notes()
    claims = unlabelled_claims(inputs, data, reader, notes)
    return claimed_cases(claims, classes, reader, notes), notes.skipped


def unlabelled_claims(
    inputs: Sequence[DataSource], data: DataSettings, reader: Reader, notes: Notes
) -> list[Claim]:
    claims = []
    for source in inputs:
        if source.pacs or (source.path.suffix.lower() in TABLES and source.path.is_file()):
            table = source.model_copy(update={"path": Path(source.path).absolute()})
            claims += gather.from_source(table, UNLABELLED, data, reader, notes).claims
        else:
            claims += gather.from_path(source.path, reader, notes)
    return claims


def claimed_cases(
    claims: Sequence[Claim], classes: Sequence[str], reader: Reader, notes: Notes
) -> Cases:
    pixels, cases = str(pixel_file(reader.cache, reader.rendering)), []
    for one in decode_claims(claims, reader, notes):
        one.labels = (MASKED,) * len(classes)
        cases.append(one.as_case("test", pixels))
    return Cases(cases, classes, reader.rendering.size)


def _findings(cases: Cases, notes: Notes) -> Findings:
    train = cases.part("train")
    if not train and not notes.errors:
        causes = ", ".join(f"{cause}: {count:,}" for cause, count in notes.causes.items())
        why = "the given split has none" if cases else f"all were left out ({causes})"
        notes.fail(f"{NOTHING_TO_TRAIN_ON}: {why}.")
    sizes = Counter(case.split for case in cases)
    return Findings(
        images=len(cases),
        patients=len({case.patient for case in cases}),
        classes=dict(zip(cases.classes, (cases.targets == 1).sum(axis=0).tolist(), strict=True)),
        train_cases=len(train),
        train_patients=len({case.patient for case in train}),
        skipped=notes.skipped,
        warnings=notes.warnings,
        errors=notes.errors,
        splits={split: sizes[split] for split in SPLITS},
        excluded={cause.value: count for cause, count in notes.causes.items()},
    )
