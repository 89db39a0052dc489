"""Originals that are no longer held, retrieved once more for a person to look at."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from peerward_agent.imaging.decoding.decoders import Decoders
from peerward_agent.imaging.disk import IN_PACS, FileRef, Unreadable, holding
from peerward_agent.imaging.matching.grouping import Files
from peerward_agent.imaging.pacs.exam import fetch_again
from peerward_agent.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def read_again(
    place: str,
    originals: Sequence[Files],
    items: Sequence[Item],
    read: Callable[[Item], Result],
    decoders: Decoders,
    progress: Progress,
) -> Iterator[tuple[int, Result | Unreadable]]:
    """As `Decoders.map`, with each item's original there for `read` to open."""
    from peerward_agent.imaging.pacs.session import Session

    def work(at: int) -> Result | Unreadable:
        files = fetch_again(session, originals[at])
        return decoders.call(partial(_holding, read, items[at]), [files])[0]

    with Session(Path(place.removeprefix(IN_PACS)), progress, urgent=len(items) == 1) as session:
        for batch in session.map("Retrieving originals", work, range(len(items))):
            yield from batch


def _holding(read: Callable[[Item], Result], item: Item, files: Mapping[FileRef, bytes]) -> Result:
    with holding(files):
        return read(item)
