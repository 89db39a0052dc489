"""A search, what it found, and what is said of that."""

import secrets
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from peerward_agent.imaging.notes import counted, some
from peerward_agent.imaging.pacs.archive import Archive
from peerward_agent.imaging.pacs.worklist import Entry
from peerward_agent.jobs.pacs_requests import Delivered, Ranked, Search, SearchPacs
from peerward_agent.places import private_folder
from peerward_agent.progress import Progress
from peerward_gui.cells import Cell, Column, Rows
from peerward_gui.viewer.models import Source, take_model
from peerward_gui.viewer.wording import percent, sentence
from peerward_gui.viewer.workers import Workers

COLUMNS = (
    Column("Rank", 60, True),
    Column("Score", 130),
    Column("Finding"),
    Column("Accession"),
    Column("Date", 104),
    Column("Note"),
)
_NAMED = 8


@dataclass(frozen=True)
class Query:
    pacs: Path
    source: Source
    first: date
    last: date
    modality: str
    finding: str | None


@dataclass(frozen=True)
class Found:
    query: Query
    ranked: Ranked
    file: Path
    model: Path
    """A copy, so that what is sent comes from the model that ranked, whatever has come since."""
    rows: Rows

    def summary(self) -> str:
        worklist, query = self.ranked.worklist, self.query
        return (
            f"{counted(len(worklist.entries), 'exam')} in {worklist.pacs}, {query.first} to"
            f" {query.last}, by model {worklist.model[:12]}. {self.ranked.calibration}"
        )

    def mark(self, delivered: Delivered) -> None:
        """The rows whose results are now all in the PACS."""
        there = set(map(_uid, [*delivered.sent, *delivered.there_already]))
        there -= {_uid(each.image) for each in delivered.failed}
        for cells, entry in zip(self.rows.values(), self.ranked.worklist.entries, strict=True):
            if (entry.sop_uid or entry.series_uid) in there:
                cells[-1] = Cell(f"Sent; {entry.note}" if entry.note else "Sent", "good")


def search(workers: Workers, query: Query, progress: Progress) -> Found:
    """The worklist names patients, so it lies in the folder that goes with the window."""
    folder = private_folder(workers.folder() / secrets.token_hex(6))
    model, out = folder / "model.safetensors", folder / f"Search of {query.pacs.stem}.csv"
    try:
        if isinstance(query.source, str):
            take_model(workers.home, query.source, "federated", model, progress)
        else:
            model = Path(shutil.copyfile(query.source, model.with_stem(query.source.stem)))
        progress("Looking for exams", 0, 0)
        search = Search(query.pacs, query.first, query.last, out, query.modality, query.finding)
        ranked = workers.models.run(SearchPacs(search, model), progress)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    rows = {str(n): _row(n, entry) for n, entry in enumerate(ranked.worklist.entries, start=1)}
    return Found(query, ranked, out, model, rows)


def what_is_written(archive: Archive, found: Found, entries: Sequence[Entry]) -> str:
    mapped = found.query.finding or "its prediction"
    return (
        f"Each exam gets two new series in {archive.name}, at {archive.url}: an attention map for"
        f" {mapped}, and a report of the probabilities of model {found.ranked.worklist.model[:12]}."
        " Both are marked RESEARCH ONLY.\n\n"
        f"Exams: {some((e.accession or e.study_uid for e in entries), _NAMED)}.\n\n"
        "Everyone who opens them will see these, and Peerward cannot take them back."
    )


def delivery_in_words(delivered: Delivered, entries: Sequence[Entry]) -> str:
    sent, there_already, failed = delivered
    names = {e.sop_uid or e.series_uid: e.accession or e.study_uid for e in entries}
    lines = [f"Sent {counted(len(sent), 'result')}."]
    if there_already:
        lines[0] += f" There already: {len(there_already):,}."
    lines += [
        f"Not sent: {names.get(_uid(each.image), each.image)}. {sentence(each.reason)}"
        for each in failed[:3]
    ]
    if failed:
        lines.append(f"In all, {len(failed):,} failed. Sending again makes no duplicate.")
    return "\n".join(lines)


def _uid(image: str) -> str:
    """A slice's name goes on after that of its series."""
    return image.partition(" ")[0]


def _row(rank: int, entry: Entry) -> list[Cell]:
    return [
        Cell(f"{rank:,}", muted=True),
        Cell(percent(entry.score), bar=entry.score),
        Cell(entry.finding),
        Cell(entry.accession or entry.study_uid),
        Cell(entry.date, muted=True),
        Cell(entry.note, muted=True),
    ]
