"""The originals behind cases, at full size, with the part of each that the model was shown."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.decoding.decoders import Decoders
from peerward_agent.imaging.decoding.prepare import Picture, in_window, with_pictures
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.disk import FileRef, Unreadable
from peerward_agent.imaging.formats.frame import Grey
from peerward_agent.imaging.formats.original import Original, explained


class Reopened(NamedTuple):
    pixels: Grey
    """The whole picture. For CT, in the plan's window."""
    seen: tuple[slice, slice]
    """The rows and columns that were scaled to the model's square."""
    number: int
    """Its place among all the slices of the original, from 1 at the head."""


def reopen(
    cases: Cases, wanted: Mapping[int, Sequence[int]], rendering: Rendering, decoders: Decoders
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
    for number, found in decoders.map(partial(_reopen, rendering), items):
        for index, slices in groups[number].items():
            yield index, found if isinstance(found, Unreadable) else [found[i] for i in slices]


def _reopen(
    rendering: Rendering, item: tuple[tuple[FileRef, ...], str, set[int]]
) -> dict[int, Reopened]:
    files, case_id, slices = item

    def whole(picture: Picture) -> Reopened:
        if crop := picture.crop:
            return Reopened(in_window(crop.whole, rendering), crop.kept, picture.number)
        return Reopened(picture.pixels, (slice(None), slice(None)), picture.number)

    with explained():
        original = Original(files)
        if not case_id.startswith(original.content):
            raise Unreadable("the file has changed since it was read")
        pictures, _ = with_pictures(original.open()[1], rendering, whole)
    return {index: pictures[index] for index in slices}
