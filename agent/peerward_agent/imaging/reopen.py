"""The originals behind cases, at full size, with the part of each that the model was shown."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.decoding.decoders import Decoders
from peerward_agent.imaging.decoding.prepare import Picture, in_window, with_pictures
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.disk import FileRef, Unreadable, in_pacs
from peerward_agent.imaging.formats.frame import Grey
from peerward_agent.imaging.formats.original import Original, explained
from peerward_agent.progress import Progress, silent

T = TypeVar("T")
_Item = tuple[tuple[FileRef, ...], str, set[int]]


class Reopened(NamedTuple):
    pixels: Grey
    """The whole picture. For CT, in the plan's window."""
    seen: tuple[slice, slice]
    """The rows and columns that were scaled to the model's square."""
    number: int
    """Its place among all the slices of the original, from 1 at the head."""


def reopen(
    cases: Cases,
    wanted: Mapping[int, Sequence[int]],
    rendering: Rendering,
    decoders: Decoders,
    progress: Progress = silent,
) -> Iterator[tuple[int, list[Reopened] | Unreadable]]:
    """For each case's index, those of its slices, in any order. A series is read only once."""
    sharing: defaultdict[tuple[FileRef, ...], dict[int, list[int]]] = defaultdict(dict)
    for index, slices in wanted.items():
        case = cases[index]
        sharing[case.files][index] = [(case.slice_index or 0) + each for each in slices]
    groups = list(sharing.values())
    items = [
        (files, cases[min(group)].id, {each for slices in group.values() for each in slices})
        for files, group in sharing.items()
    ]
    for number, found in _read(partial(_reopen, rendering), items, decoders, progress):
        for index, slices in groups[number].items():
            yield index, found if isinstance(found, Unreadable) else [found[i] for i in slices]


def _read(
    read: Callable[[_Item], T], items: Sequence[_Item], decoders: Decoders, progress: Progress
) -> Iterator[tuple[int, T | Unreadable]]:
    places: defaultdict[str, list[int]] = defaultdict(list)
    for number, (files, _, _) in enumerate(items):
        places[files[0].path if in_pacs(files[0]) else ""].append(number)
    for place, numbers in places.items():
        some = [items[number] for number in numbers]
        if place:
            from peerward_agent.imaging.pacs.again import read_again

            found = read_again(
                place, [files for files, _, _ in some], some, read, decoders, progress
            )
        else:
            found = decoders.map(read, some)
        yield from ((numbers[at], result) for at, result in found)


def _reopen(rendering: Rendering, item: _Item) -> dict[int, Reopened]:
    files, case_id, slices = item

    def whole(picture: Picture) -> Reopened:
        if crop := picture.crop:
            return Reopened(in_window(crop.whole, rendering), crop.kept, picture.number)
        return Reopened(picture.pixels, (slice(None), slice(None)), picture.number)

    with explained():
        original = Original(files)
        # In a PACS the UIDs vouch for the pixels, while headers get corrected.
        if not in_pacs(files[0]) and not case_id.startswith(original.content):
            raise Unreadable("the file has changed since it was read")
        pictures, _ = with_pictures(original.open()[1], rendering, whole)
    return {index: pictures[index] for index in slices}
