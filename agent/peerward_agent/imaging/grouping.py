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


class Grouped(NamedTuple):
    originals: list[Files]
    unreadable: list[tuple[FileRef, str]]
    passed_over: list[tuple[Files, str]]
    clutter: int


def group(headers: Mapping[FileRef, Header | Unreadable]) -> Grouped:
    viewer = _viewer_test(headers)
    unreadable, clutter = [], 0
    alone: dict[FileRef, Header] = {}
    exams: dict[str, dict[object, list[tuple[FileRef, Header]]]] = defaultdict(dict)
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
        chosen = _choose(list(stacks.values()))
        for slices in stacks.values():
            files = tuple(file for file, _ in slices)
            if slices is not chosen:
                passed_over.append((files, "another series of this exam was chosen"))
            elif len(slices) == 2 and slices[0][1].depth == slices[1][1].depth:
                # Two copies of one slice are no volume.
                originals += [(file,) for file in files]
            else:
                originals.append(files)
    for file, header in alone.items():
        if header.localiser:
            passed_over.append(((file,), "a localiser"))
        elif _exam(file, header) in exams and header.modality in ("CT", "OT", "SC"):
            passed_over.append(((file,), "a screenshot or dose report of a CT exam"))
        else:
            originals.append((file,))
    order = {file: at for at, file in enumerate(headers)}
    return Grouped(sorted(originals, key=lambda f: order[f[0]]), unreadable, passed_over, clutter)


def folder_of(file: FileRef) -> str:
    return file.name.rpartition(os.sep)[0]


def _exam(file: FileRef, header: Header) -> str:
    return f"{header.patient} {header.study_uid or header.series_uid or folder_of(file)}"


def _choose(stacks: Sequence[list[tuple[FileRef, Header]]]) -> list[tuple[FileRef, Header]]:
    """CT, axial, of the chest, original; then covering the most; then thin, and sharp."""

    def kind(stack: list[tuple[FileRef, Header]]) -> tuple[bool, ...]:
        header = stack[0][1]
        several = len(stack) * header.frames > 2
        ct = header.modality == "CT"
        return ct, several, header.axial, not header.other_body_part, not header.derived

    def length(stack: list[tuple[FileRef, Header]]) -> float:
        depths = [header.depth for _, header in stack]
        return max(depths) - min(depths) + stack[0][1].length

    def detail(stack: list[tuple[FileRef, Header]]) -> tuple[float, bool, float, str]:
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
    if not any(isinstance(h, Header) and h.kind == "dicom" for h in headers.values()):
        return lambda file: False
    roots = {folder_of(file) for file in headers if file.name.lower().endswith(_VIEWER_FILES)}

    return lambda file: any(str(folder) in roots for folder in PurePath(file.name).parents)
