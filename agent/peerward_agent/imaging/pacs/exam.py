"""One exam, from the PACS through the imaging path, without ever being a file."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from peerward_agent.imaging.decoding.cache import Prepared
from peerward_agent.imaging.decoding.decode import decode_original
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.disk import IN_PACS, FileRef, Unreadable, holding
from peerward_agent.imaging.formats.original import Original, scan
from peerward_agent.imaging.header import Header
from peerward_agent.imaging.matching.grouping import Files, group
from peerward_agent.imaging.pacs import lookup
from peerward_agent.imaging.pacs.link import Failed, Link, Target, check_exam_bytes
from peerward_agent.imaging.pacs.lookup import Wanted

if TYPE_CHECKING:
    from peerward_agent.imaging.pacs.session import Session

RADIOGRAPHS_AND_CT = {"CR", "DX", "DR", "RG", "CT"}
_CAPTURED = {"OT", "SC", ""}
_FILES_A_GROUP, _FILES_OF_A_SMALL_EXAM = 16, 4


class Read(NamedTuple):
    headers: dict[FileRef, Header | Unreadable]
    originals: dict[Files, tuple[Prepared, bytes] | Unreadable]


def file_in(pacs: Path, member: str) -> FileRef:
    return FileRef(f"{IN_PACS}{pacs}", member)


def fetch(session: "Session", wanted: Wanted) -> dict[FileRef, bytes]:
    """Reports, other modalities and our own results stay in the PACS, where that can be told."""
    mixed = wanted.target.level == "STUDY" and not _is_plain(wanted)
    return _fetch(session, _series_with_images(session, wanted) if mixed else [wanted])


def in_groups(session: "Session", exams: Sequence[Wanted]) -> list[list[Wanted]]:
    """A request costs more than a radiograph does, so exams of few files travel together."""
    archive = session.archive
    most = 1 if archive.rate else min(_FILES_A_GROUP, len(exams) // (4 * archive.connections))
    groups: list[list[Wanted]] = []
    room = 0
    for one in exams:
        files = int(one.size) if _is_plain(one) and one.size.isdecimal() else _FILES_A_GROUP + 1
        if max(files, 1) > room or files > _FILES_OF_A_SMALL_EXAM:
            groups.append([])
            room = most if files <= _FILES_OF_A_SMALL_EXAM else 0
        groups[-1].append(one)
        room -= max(files, 1)
    return groups


def fetch_group(
    session: "Session", exams: Sequence[Wanted]
) -> list[dict[FileRef, bytes] | Unreadable]:
    """If the joint request fails, each is asked for alone, and so only the one at fault is lost."""
    files: dict[Target, bytes] = {}
    if len(exams) > 1 and not session.archive.is_web:
        together = Target("\\".join(one.target.study for one in exams))
        with suppress(Unreadable):
            files = session.ask(lambda link: link.fetch(together), "retrieval", tries=1)
    found: list[dict[FileRef, bytes] | Unreadable] = []
    for one in exams:
        own = {image: data for image, data in files.items() if image.study == one.target.study}
        try:
            whole = own and len(own) >= one.files
            found.append(_as_files(session, own) if whole else fetch(session, one))
        except Unreadable as error:
            found.append(error)
    return found


def fetch_again(session: "Session", files: Sequence[FileRef]) -> dict[FileRef, bytes]:
    images = [Target(*file.member.split("/")) for file in files]
    series = {image._replace(instance="") for image in images}
    found = _fetch(session, [*map(Wanted, images if len(images) == 1 else sorted(series))])
    if not found.keys() >= set(files):
        raise Unreadable("it is no longer in the PACS")
    return {file: found[file] for file in files}


def read(rendering: Rendering, files: dict[FileRef, bytes] | Unreadable) -> Read | Unreadable:
    """What a decoder process does with an exam."""
    if isinstance(files, Unreadable):
        return files
    found = Read({}, {})
    with holding(files):
        for file in files:
            try:
                found.headers[file] = scan(file)
            except Unreadable as error:
                found.headers[file] = error
        for original in group(found.headers).originals:
            try:
                found.originals[original] = decode_original(Original(original), rendering)
            except Unreadable as error:
                found.originals[original] = error
    return found


def _fetch(session: "Session", parts: Sequence[Wanted]) -> dict[FileRef, bytes]:
    files: dict[Target, bytes] = {}
    for part in parts:
        files |= session.ask(partial(_whole, part), "retrieval")
        check_exam_bytes(sum(map(len, files.values())))
    return _as_files(session, files)


def _whole(wanted: Wanted, link: Link) -> dict[Target, bytes]:
    """Some archives report success for a part, such as the files that are not on tape."""
    files = link.fetch(wanted.target)
    if len(files) < wanted.files:
        # The count may be a week old, and a file deleted since.
        listed = lookup.files_now(wanted.target, link) or wanted.files
        if len(files) < listed:
            raise Failed(f"it sent only {len(files):,} of the {listed:,} files that it listed")
    return files


def _as_files(session: "Session", files: Mapping[Target, bytes]) -> dict[FileRef, bytes]:
    return {file_in(session.file, image.member): files[image] for image in sorted(files)}


def _is_plain(one: Wanted) -> bool:
    return one.target.level == "STUDY" and set(one.modalities.split("\\")) <= RADIOGRAPHS_AND_CT


def _series_with_images(session: "Session", exam: Wanted) -> list[Wanted]:
    series = lookup.series_of(session, exam.target.study)
    if series is None:
        return [exam]
    for kinds in RADIOGRAPHS_AND_CT, _CAPTURED:
        if found := {lookup.wanted(one) for one in series if one["Modality"].upper() in kinds}:
            return sorted(found)
    return []
