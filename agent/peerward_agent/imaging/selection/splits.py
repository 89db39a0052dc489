"""Train, validation and test: by patient, stratified, repeatable and stable.

No rule that looks only at today's data can be both stratified and stable, so a site remembers
the side that it gave each patient, and deals out only the new ones.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path

from peerward_agent.imaging.cases import SPLITS, Split
from peerward_agent.imaging.disk import Disk, write_whole
from peerward_agent.imaging.names import loose_id
from peerward_agent.imaging.notes import Notes, counted
from peerward_agent.imaging.selection.candidates import Candidate

Shares = tuple[float, float, float]


def assign(
    kept: Sequence[Candidate],
    everything: Sequence[Candidate],
    shares: Shares,
    sides: dict[str, Split],
    notes: Notes,
    stratify: bool = True,
) -> list[Split]:
    """The split of each kept candidate. `sides` has the earlier patients', and gains the new ones'.

    `everything` includes the duplicates, as they tie their patients to one side.
    """
    keys = {one.patient: _key(one.patient) for one in everything}
    group_of = _groups(everything, keys)
    earlier: dict[str, set[Split]] = defaultdict(set)
    asked: dict[str, set[Split]] = defaultdict(set)
    for one in everything:
        key = keys[one.patient]
        if one.row.split:
            asked[group_of[key]].add(one.row.split)
        elif key in sides:
            earlier[group_of[key]].add(sides[key])
    # Whoever may have been trained on can never be tested on.
    side = {group: min(found, key=SPLITS.index) for group, found in (earlier | asked).items()}
    if torn := sum(len(found) > 1 for found in asked.values()):
        notes.warn(
            f"The given split puts {counted(torn, 'patient')} or identical images on two sides. "
            "Each was moved whole to training, or else to validation."
        )

    members = defaultdict(list)
    for one in kept:
        members[group_of[keys[one.patient]]].append(one)
    if not stratify:
        side = {group: _drawn(group, shares) for group in members} | side
    frequency = Counter(at for one in kept for at, label in enumerate(one.labels) if label == 1)
    strata: dict[int, dict[str, int]] = defaultdict(dict)
    for group, cases in members.items():
        classes = {at for one in cases for at, label in enumerate(one.labels) if label == 1}
        rarest = min(classes, key=lambda at: (frequency[at], at), default=-1)
        strata[rarest][group] = len(cases)
    for sizes in strata.values():
        _deal(sizes, shares, side)
    sides |= {key: side[group] for key, group in group_of.items() if group in side}
    return [side[group_of[keys[one.patient]]] for one in kept]


@contextmanager
def remembered(
    cache: Path, shares: Shares, disk: Disk, *, keep: bool
) -> Iterator[dict[str, Split]]:
    """The sides that this site has given before. With `keep`, those added are remembered too."""
    if shares[0] == 1:
        yield {}
        return
    from filelock import FileLock

    path = cache / f"splits-{'-'.join(f'{share:g}' for share in shares)}.json"
    with FileLock(path.with_suffix(".lock")):
        sides: dict[str, Split] = json.loads(path.read_bytes()) if path.exists() else {}
        before = dict(sides)
        yield sides
        if keep and sides != before:
            write_whole(path, json.dumps(sides).encode())
        disk.stamp(str(path))


def _key(patient: str) -> str:
    """Also the order in which patients are dealt."""
    return hashlib.sha256(ascii(loose_id(patient)).encode()).hexdigest()[:20]


def _groups(candidates: Sequence[Candidate], keys: dict[str, str]) -> dict[str, str]:
    """Patients who share a picture, even one slice of a volume, are one group."""
    parent = {key: key for key in keys.values()}

    def root(key: str) -> str:
        while parent[key] != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    owners: dict[str, str] = {}
    for one in candidates:
        key = keys[one.patient]
        for digest in one.prepared.digests if one.slice_index is None else [one.digest]:
            if digest and (owner := owners.setdefault(digest, key)) != key:
                low, high = sorted((root(owner), root(key)))
                parent[high] = low
    return {key: root(key) for key in parent}


def _drawn(group: str, shares: Shares) -> Split:
    """From the patient's own id, so that nobody's side depends on who else is there."""
    drawn = int(group, 16) / 16 ** len(group) * sum(shares)
    return SPLITS[sum(drawn >= cut for cut in accumulate(shares[:2]))]


def _deal(sizes: dict[str, int], shares: Shares, side: dict[str, Split]) -> None:
    """Cut the stratum's new groups, in hash order, so as to fill what each side lacks."""
    new = sorted(group for group in sizes if group not in side)
    held: Counter[Split | None] = Counter()
    for group, size in sizes.items():
        held[side.get(group)] += size
    total = sum(sizes.values()) / sum(shares)
    lacking = [max(0, share * total - held[s]) for s, share in zip(SPLITS, shares, strict=True)]
    cuts, dealt = list(accumulate(lacking)), 0
    for group in new:
        middle = (dealt + sizes[group] / 2) / held[None] * cuts[-1]
        first_of_all = dealt == 0 and not held["train"]
        side[group] = "train" if first_of_all else SPLITS[sum(middle > cut for cut in cuts[:2])]
        dealt += sizes[group]
