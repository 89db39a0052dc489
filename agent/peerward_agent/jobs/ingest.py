"""Turn a site's files into cases. Readers are imported late: a repeat run needs none of them."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from peerward_agent.imaging.decoding.cache import pixel_file
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.disk import Disk, write_whole
from peerward_agent.imaging.recall import Recall
from peerward_agent.imaging.source import DataSource, Findings, Skipped
from peerward_agent.places import cache_beside
from peerward_agent.progress import Progress
from peerward_agent.recipes import with_recipe
from peerward_protocol.data_settings import DataSettings
from peerward_protocol.errors import PeerwardError
from peerward_protocol.settings import StudySettings

if TYPE_CHECKING:
    from peerward_agent.imaging.cases import Cases
    from peerward_agent.imaging.decoding.reader import Reader
    from peerward_agent.imaging.pacs.worklist import Entry


def ingest(
    source: DataSource,
    settings: StudySettings | None,
    cache: Path,
    out: Path | None,
    progress: Progress,
    *,
    workers: int | None = None,
    sheet: Path | None = None,
) -> Findings:
    """Check the data, and save its cases to `out`.

    With no `settings`, the classes come from the data. With no `out`, it is only a check, and
    fixes no patient's side of the split.
    """
    data, rendering = _preparation(settings)
    task = (settings.classes, settings.multi_label) if settings else None
    sides_in = cache.absolute()
    cache = cache_beside(source.pacs) if source.pacs else sides_in
    request = ascii((source.model_dump(), data.model_dump(), task, bool(out), sides_in))
    recall = Recall(pixel_file(sides_in, rendering), request)
    with _cache_faults(cache):
        findings = recall.findings()
        if findings is None:
            from peerward_agent.imaging.pipeline import labelled_cases
            from peerward_agent.imaging.tables.labels import Task

            with _reader(cache, rendering, workers, progress) as reader:
                cases, findings = labelled_cases(
                    source,
                    Task(*task) if task else None,
                    data,
                    reader,
                    binding=bool(out),
                    sides_in=sides_in,
                )
            recall.keep(cases.to_bytes(), findings, reader.disk if reader.repeatable else None)
        if sheet and not recall.sheet.exists():
            from peerward_agent.imaging.cases import Cases
            from peerward_agent.imaging.contact_sheet import contact_sheet

            write_whole(recall.sheet, contact_sheet(Cases.load(recall.cases)))
    for made, wanted in ((recall.cases, out), (recall.sheet, sheet)):
        if wanted:
            with _cache_faults(wanted):
                write_whole(wanted, made.read_bytes())
    return findings


def read_inputs(
    inputs: Sequence[Path],
    settings: StudySettings,
    cache: Path,
    progress: Progress,
    *,
    images: Path | None = None,
    columns: Mapping[str, str] | None = None,
    workers: int | None = None,
    pacs: Path | None = None,
) -> tuple["Cases", list[Skipped]]:
    """Files, folders, archives and tables to predict on, in order. All labels are masked."""
    from peerward_agent.imaging.pipeline import unlabelled_cases

    data, rendering = _preparation(settings)
    sources = [
        DataSource(
            path=path, images=images and images.absolute(), pacs=pacs, columns=dict(columns or {})
        )
        for path in inputs
    ]
    cache = cache_beside(pacs) if pacs else cache
    with _cache_faults(cache), _reader(cache.absolute(), rendering, workers, progress) as reader:
        return unlabelled_cases(sources, settings.classes, data, reader)


def read_entries(
    entries: Sequence["Entry"], pacs: Path, settings: StudySettings, progress: Progress
) -> tuple["Cases", list[Skipped]]:
    """The image or series behind each of a worklist's entries, named by its UID."""
    from peerward_agent.imaging.matching.gather import from_pacs
    from peerward_agent.imaging.notes import Notes
    from peerward_agent.imaging.pipeline import claimed_cases
    from peerward_agent.imaging.tables.rows import Row

    rows = [
        Row(
            e.sop_uid or e.series_uid,
            (),
            "sop_uid" if e.sop_uid else "series_uid",
            exam=e.study_uid,
        )
        for e in entries
    ]
    notes = Notes()
    with reading(cache_beside(pacs), settings, progress) as reader:
        claims = from_pacs(pacs, rows, reader, notes)
        return claimed_cases(claims, settings.classes, reader, notes), notes.skipped


@contextmanager
def reading(cache: Path, settings: StudySettings, progress: Progress) -> Iterator["Reader"]:
    with _cache_faults(cache), _reader(cache, _preparation(settings)[1], None, progress) as reader:
        yield reader


def preview(
    path: Path, settings: StudySettings | None, cache: Path, slice_number: int | None = None
) -> tuple[bytes, str]:
    """A PNG of one picture before it is resized, and a line that says which one it is."""
    from peerward_agent.imaging.preview import preview_of
    from peerward_agent.progress import silent

    _, rendering = _preparation(settings)
    with _cache_faults(cache), _reader(cache.absolute(), rendering, None, silent) as reader:
        return preview_of(path, reader, slice_number, planned=settings is not None)


def _preparation(settings: StudySettings | None) -> tuple[DataSettings, Rendering]:
    """With no settings, those of a study that chooses none: it will find its images ready."""
    settings = settings or StudySettings.model_validate(
        with_recipe({"name": "any", "classes": ["one", "other"]})
    )
    return settings.data, Rendering.of(settings.data, settings.model.image_size)


@contextmanager
def _reader(
    cache: Path, rendering: Rendering, workers: int | None, progress: Progress
) -> Iterator["Reader"]:
    from peerward_agent.imaging.decoding.decoders import Decoders
    from peerward_agent.imaging.decoding.reader import Reader

    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    with Decoders(workers) as decoders:
        yield Reader(cache, rendering, decoders, Disk(), progress)


@contextmanager
def _cache_faults(place: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise PeerwardError(f"Cannot write to {place}: {cause}.") from error
    except sqlite3.DatabaseError as error:
        raise PeerwardError(
            f"The index of prepared images is damaged. Delete the .sqlite files below {place}."
        ) from error
