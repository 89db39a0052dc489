"""One picture of an original, at full size, for a person to look at."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path

from PIL import Image

from peerward_agent.imaging.decoding.prepare import with_pictures
from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.decoding.volume import Volume
from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.formats.frame import Grey
from peerward_agent.imaging.formats.original import Original, explained
from peerward_agent.imaging.matching import gather
from peerward_agent.imaging.matching.grouping import Files
from peerward_agent.imaging.names import printable
from peerward_agent.imaging.notes import Notes
from peerward_protocol.errors import InputError


def preview_of(
    path: Path, reader: Reader, number: int | None, *, planned: bool
) -> tuple[bytes, str]:
    """If `planned`, CT gets the plan's window and crop. Else it is shown as the file asks."""
    notes = Notes()
    claims = gather.from_path(path, reader, notes)
    if not claims:
        raise InputError(f"{notes.skipped[0].image}: {notes.skipped[0].reason}.")
    row, files = claims[0]
    work = partial(_render, reader.rendering if planned else None, number)
    [(_, result)] = reader.decoders.map(work, [files])
    if isinstance(result, Unreadable):
        raise InputError(printable(f"{row.name}: {result}."))
    png, about = result
    among = f", the first of {len(claims):,} images" if len(claims) > 1 else ""
    return png, printable(f"{row.name}{among}{about}")


def _render(rendering: Rendering | None, number: int | None, files: Files) -> tuple[bytes, str]:
    with explained():
        header, frames = Original(files).open()
        if rendering:
            pictures, _ = with_pictures(frames, rendering, lambda picture: picture.pixels)
            decoders: list[Callable[[], Grey]] = [picture.copy for picture in pictures]
        else:
            # One file's frames stay in their stored order, which is how viewers number them.
            in_one_file = header.kind == "dicom" and len(files) == 1
            decoders = [f.grey for f in (frames if in_one_file else Volume(frames).frames)]
            number = number or (1 if in_one_file else None)
        number = number or len(decoders) // 2 + 1
        if number > len(decoders):
            raise Unreadable(f"there is no slice {number}; the last is {len(decoders)}")
        png = BytesIO()
        Image.fromarray(decoders[number - 1]()).save(png, "PNG", compress_level=1)
    about = f", slice {number} of {len(decoders)}" if len(decoders) > 1 else ""
    if frames[0].hounsfield and not rendering:
        about += ", in the file's own window (--study shows a plan's window and crop)"
    return png.getvalue(), about
