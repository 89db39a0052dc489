"""The viewer's worklist: found all at once, and prepared for a model a few at a time."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from peerward_agent.imaging.cases import Case, Cases
from peerward_agent.imaging.decoding.decoders import Decoders, all_cores
from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.disk import Disk, FileRef, in_pacs
from peerward_agent.imaging.header import Header
from peerward_agent.imaging.matching.claims import sort_out
from peerward_agent.imaging.names import printable
from peerward_agent.imaging.notes import Notes
from peerward_agent.imaging.pacs.worklist import is_worklist
from peerward_agent.imaging.pipeline import claimed_cases, unlabelled_claims
from peerward_agent.imaging.source import DataSource, Skipped
from peerward_agent.imaging.tables.rows import Row
from peerward_agent.jobs.turns import one_turn
from peerward_agent.jobs.view_requests import Input, ListCases, Listing, ListInputs, PrepareInputs
from peerward_agent.progress import Progress, silent
from peerward_protocol.data_settings import DataSettings
from peerward_protocol.errors import InputError

_lasting_decoders = cache(Decoders)
_LISTERS = 4
"""The most decoders that wait between listings. Starting them would double a CT's listing."""


def list_inputs(job: ListInputs, progress: Progress) -> Listing:
    if searches := [p for p in job.paths if p.suffix.lower() == ".csv" and is_worklist(p)]:
        from peerward_agent.jobs.view_pacs import list_search

        if len(job.paths) > 1:
            raise InputError(f"{searches[0].name} is the worklist of a search. Open it by itself.")
        return list_search(searches[0], job.home)
    data, notes = DataSettings(), Notes()
    with _listing() as decoders:
        reader = Reader(job.cache, Rendering.of(data, 0), decoders, Disk(), progress)
        slices = _loose_slices(job.paths, reader)
        named = sort_out(list(slices.values()), str, reader, notes)[0]
        sources = [DataSource(path=path) for path in job.paths if path not in slices]
        claims = unlabelled_claims(sources, data, reader, notes)
    named += [(row.name, files) for row, files in claims]
    prefix = _shared_folder(job.paths)
    names = {
        files: Path(name).name if f"{name}{os.sep}" == prefix else name for name, files in named
    }
    inputs = [Input(printable(name.removeprefix(prefix)), files) for files, name in names.items()]
    skipped = [Skipped(image=s.image.removeprefix(prefix), reason=s.reason) for s in notes.skipped]
    return Listing(inputs, skipped)


def list_cases(job: ListCases, progress: Progress) -> Listing:
    if not job.cases.exists():
        raise InputError("This site holds no cases of that study. They may have been purged.")
    cases, wanted = Cases.load(job.cases), set(job.ids)
    inputs = [
        Input(
            *(case.image, case.files, case, Path(case.pixel_file).parent.name),
            truth=_truth(case.labels, cases.classes),
        )
        for case in cases
        if case.id in wanted
    ]
    gone = sorted(wanted - {case.id for case in cases})
    reason = "it is no longer among the study's cases"
    return Listing(inputs, [Skipped(image=f"Case {each[:12]}", reason=reason) for each in gone])


def prepare_inputs(
    job: PrepareInputs, progress: Progress
) -> tuple[list[list[Input]], list[Skipped]]:
    reader = Reader(job.cache, job.rendering, _lasting_decoders(), Disk(), silent)
    notes, prepared = Notes(), []
    if in_pacs((first := job.inputs[0]).files[0]):
        from peerward_agent.jobs.view_pacs import retrieved

        cases = claimed_cases(retrieved(first, reader, notes), (), reader, notes)
        skipped = [Skipped(image=first.name, reason=each.reason) for each in notes.skipped]
        return [_as_inputs(first, cases, job.rendering)], skipped
    for batch in one_turn(job.inputs, all_cores(), len(job.inputs)):
        rows = {one.files: Row(one.name, ()) for one in batch}
        cases = claimed_cases([(row, files) for files, row in rows.items()], (), reader, notes)
        for one in batch:
            own = (case for case in cases if case.files == one.files)
            prepared.append(_as_inputs(one, own, job.rendering))
    return prepared, notes.skipped


def listers() -> Decoders:
    return _lasting_decoders(min(_LISTERS, all_cores()))


@contextmanager
def _listing() -> Iterator[Decoders]:
    """A listing that is broken off may leave them busy, so the next one gets others."""
    with ExitStack() as if_broken_off:
        if_broken_off.callback(_lasting_decoders.cache_clear)
        yield if_broken_off.enter_context(listers())
        if_broken_off.pop_all()


def _as_inputs(one: Input, cases: Iterable[Case], rendering: Rendering) -> list[Input]:
    """What was one slice for another model stays that slice."""
    only = one.case.slice_index if one.case else None
    return [
        Input(one.name if one.case else case.image, case.files, case, rendering.name, one.truth)
        for case in cases
        if only is None or case.slice_index in (None, only)
    ]


def _loose_slices(paths: Sequence[Path], reader: Reader) -> dict[Path, FileRef]:
    """Someone who selects all the files of a series means the series."""
    files = {path: FileRef(str(path)) for path in paths if path.is_file()}
    if len(files) < 2:
        return {}
    headers = reader.headers(list(files.values()))
    return {p: f for p, f in files.items() if isinstance(h := headers[f], Header) and h.plane}


def _shared_folder(paths: Sequence[Path]) -> str:
    """With its last separator. Paths on two drives have none."""
    lone = len(paths) == 1 and paths[0].is_dir()
    folders = [paths[0]] if lone else paths[0].parents
    shared = (folder for folder in folders if all(path.is_relative_to(folder) for path in paths))
    return next((f"{str(folder).rstrip(os.sep)}{os.sep}" for folder in shared), "")


def _truth(labels: Sequence[int], classes: Sequence[str]) -> str:
    present = [name for name, label in zip(classes, labels, strict=True) if label == 1]
    return ", ".join(present) or "no finding"
