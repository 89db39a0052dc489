"""One case for each picture, however many rows and files hold it."""

from collections import defaultdict
from collections.abc import Sequence

from peerward_agent.imaging.cases import MASKED
from peerward_agent.imaging.notes import Cause, Notes, counted, some
from peerward_agent.imaging.selection.candidates import Candidate
from peerward_agent.imaging.tables.labels import Labels


def merge(candidates: Sequence[Candidate], notes: Notes, *, adding_up: bool) -> list[Candidate]:
    """With `adding_up`, each row of a picture lists some of its findings, as with a row a box."""
    by_picture = defaultdict(list)
    for candidate in candidates:
        by_picture[candidate.digest].append(candidate)
    kept, copied, disputed, repeats = [], [], [], 0
    for same in by_picture.values():
        first = same[0]
        if len(same) == 1:
            kept.append(first)
            continue
        by_file = {(one.files, one.slice_index): one for one in reversed(same)}
        files = list(by_file.values())
        repeats += len(same) - len(files)
        labels = _agreed([one.labels for one in same], adding_up)
        if labels is None:
            disputed.append(first.name)
            for one in reversed(files):
                twin = next(
                    (f"identical to {o.name}" for o in files if o is not one), "listed twice"
                )
                notes.skip(one.name, Cause.CONFLICT, f"{twin}, with conflicting labels")
            continue
        first.labels = labels
        kept.append(first)
        for one in reversed(files):
            if one is not first:
                copied.append(one.name)
                notes.skip(one.name, Cause.DUPLICATE, f"a duplicate of {first.name}")
    if repeats:
        notes.warn(
            f"Merged {counted(repeats, 'duplicate row')} for images that were listed before."
        )
    if copied:
        notes.warn(f"Left out {counted(len(copied), 'duplicate image')}: {some(copied)}.")
    if disputed:
        notes.warn(
            f"Left out {counted(len(disputed), 'image')} with conflicting labels: {some(disputed)}."
        )
    return kept


def _agreed(rows: Sequence[Labels], adding_up: bool) -> Labels | None:
    opinions = [set(column) - {MASKED} for column in zip(*rows, strict=True)]
    # A row that lists nothing says that there is nothing, which no other row can add to.
    adding_up &= all(1 in row for row in rows)
    if not adding_up and any(len(opinion) > 1 for opinion in opinions):
        return None
    return tuple(max(opinion, default=MASKED) for opinion in opinions)
