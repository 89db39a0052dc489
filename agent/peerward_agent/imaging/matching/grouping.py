"""Sort an export's files into originals: single images, and one series for each CT exam."""

import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from peerward_agent.imaging.disk import FileRef, Unreadable
from peerward_agent.imaging.header import Header

_VIEWER_FILES = (".exe", ".dll", ".jar", ".htm", ".html", "autorun.inf", "dicomdir")
_FULL_COVERAGE = 0.9

Files = tuple[FileRef, ...]
Stack = list[tuple[FileRef, Header]]


class Grouped(NamedTuple):
    originals: list[Files]
    unreadable: list[tuple[FileRef, str]]
    passed_over: list[tuple[Files, str]]
    clutter: int


def group(headers: Mapping[FileRef, Header | Unreadable]) -> Grouped:
    viewer = _viewer_test(headers)
    unreadable, clutter = [], 0
    alone: dict[FileRef, Header] = {}
    exams: dict[str, dict[object, Stack]] = defaultdict(dict)
    for file, header in headers.items():
        if isinstance(header, Unreadable):
            unreadable.append((file, header.reason))
        elif header.kind == "clutter" or (header.kind == "picture" and viewer(file)):
            clutter += 1
        elif header.plane:
            # An enhanced file is a volume by itself, even beside others of its series.
            series = header.series_uid or folder_of(file)
            stack = (series, header.plane) if header.frames == 1 else file
            exams[_exam(file, header)].setdefault(stack, []).append((file, header))
        else:
            alone[file] = header

    originals: list[Files] = []
    passed_over: list[tuple[Files, str]] = []
    for stacks in exams.values():
        if all(map(_is_one_slice, stacks.values())):
            originals += [(file,) for slices in stacks.values() for file, _ in slices]
            continue
        chosen = _choose(list(stacks.values()))
        for slices in stacks.values():
            files = tuple(file for file, _ in slices)
            if slices is chosen:
                originals.append(files)
            else:
                passed_over.append((files, "another series of this exam was chosen"))
    radiographed = {
        _exam(file, header)
        for file, header in alone.items()
        if header.study_uid and header.modality in ("CR", "DX") and not header.unprocessed
    }
    for file, header in alone.items():
        exam, captured = _exam(file, header), header.modality in ("CT", "OT", "SC")
        if header.localiser:
            passed_over.append(((file,), "a localiser"))
        elif captured and (exam in exams or exam in radiographed):
            passed_over.append(((file,), "a screenshot, dose report or scanned page of the exam"))
        elif header.unprocessed and exam in radiographed:
            passed_over.append(((file,), "an unprocessed copy of the exam's radiograph"))
        else:
            originals.append((file,))
    order = {file: at for at, file in enumerate(headers)}
    return Grouped(sorted(originals, key=lambda f: order[f[0]]), unreadable, passed_over, clutter)


def is_viewer_file(file: FileRef) -> bool:
    return file.name.lower().endswith(_VIEWER_FILES)


def folder_of(file: FileRef) -> str:
    return file.name.rpartition(os.sep)[0]


def _exam(file: FileRef, header: Header) -> str:
    return f"{header.patient} {header.study_uid or header.series_uid or folder_of(file)}"


def _is_one_slice(stack: Stack) -> bool:
    """Or two copies of it. More at one place are a series whose positions were anonymised."""
    first, last = stack[0][1], stack[-1][1]
    return len(stack) <= 2 and first.frames == 1 and first.depth == last.depth


def _choose(stacks: Sequence[Stack]) -> Stack:
    """CT, axial, of the chest, original; then covering the most; then thin, and sharp."""

    def kind(stack: Stack) -> tuple[bool, ...]:
        header = stack[0][1]
        several = len(stack) * header.frames > 2
        ct = header.modality == "CT"
        return ct, several, header.axial, not header.other_body_part, not header.derived

    def length(stack: Stack) -> float:
        depths = [header.depth for _, header in stack]
        return max(depths) - min(depths) + stack[0][1].length

    def detail(stack: Stack) -> tuple[float, bool, float, str]:
        header = stack[0][1]
        slices = len({round(header.depth, 2) for _, header in stack}) * header.frames
        gap = round(length(stack) / max(1, slices - 1), 1)
        return gap, not header.lung_kernel, header.series_number, header.series_uid

    best = max(map(kind, stacks))
    stacks = [stack for stack in stacks if kind(stack) == best]
    longest = max(map(length, stacks))
    return min((s for s in stacks if length(s) >= _FULL_COVERAGE * longest), key=detail)


def _viewer_test(headers: Mapping[FileRef, Header | Unreadable]) -> Callable[[FileRef], bool]:
    """A disc of DICOM images comes with a viewer, whose icons and thumbnails are pictures too."""
    with_dicom = {
        folder_of(file)
        for file, h in headers.items()
        if isinstance(h, Header) and h.kind == "dicom"
    }
    discs = {folder_of(file) for file in headers if with_dicom and is_viewer_file(file)}
    if not discs:
        return lambda file: False
    return lambda file: (
        folder_of(file) not in with_dicom
        and any(str(folder) in discs for folder in PurePath(file.name).parents)
    )
