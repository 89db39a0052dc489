"""The viewer's cases that live in a PACS. None is retrieved until a person looks at it."""

from pathlib import Path

from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.disk import IN_PACS
from peerward_agent.imaging.matching.claims import Claim
from peerward_agent.imaging.matching.gather import from_pacs
from peerward_agent.imaging.names import printable
from peerward_agent.imaging.notes import Notes
from peerward_agent.imaging.pacs.archive import archive_file
from peerward_agent.imaging.pacs.exam import file_in
from peerward_agent.imaging.pacs.worklist import read_worklist
from peerward_agent.imaging.tables.rows import Row
from peerward_agent.jobs.view_requests import Input, Listing, Search, Verdict
from peerward_protocol.errors import InputError


def list_search(path: Path, home: Path) -> Listing:
    """A series of several files stands as one file with no UID, until it has been retrieved."""
    found = read_worklist(path)
    if not found.entries:
        raise InputError(f"The search that wrote {path.name} found no exam.")
    pacs, classes = archive_file(home, found.pacs), tuple(found.classes)
    ranked = {entry.finding for entry in found.entries}
    scores = [p for entry in found.entries for p in entry.probabilities.values()]
    if not ranked <= set(classes) or not all(0 <= score <= 1 for score in scores):
        raise InputError(f"{path.name} has been changed since `peerward pacs search` wrote it.")
    inputs, verdicts = [], []
    for entry in found.entries:
        name = " · ".join(filter(None, [entry.accession or entry.study_uid, entry.date]))
        member = f"{entry.study_uid}/{entry.series_uid}/{entry.sop_uid}"
        inputs.append(Input(printable(name), (file_in(pacs, member),)))
        calls = tuple(name in entry.prediction.split("|") for name in classes)
        chances = tuple(entry.probabilities.values())
        verdicts.append(Verdict(chances, calls, classes.index(entry.finding), bool(entry.note)))
    findings = tuple(sorted(map(classes.index, ranked)))
    return Listing(inputs, [], Search(found.model, classes, findings, verdicts))


def retrieved(one: Input, reader: Reader, notes: Notes) -> list[Claim]:
    exam, series, image = one.files[0].member.split("/", 2)
    single = image and len(one.files) == 1
    row = Row(image if single else series, (), "sop_uid" if single else "series_uid", exam=exam)
    claims = from_pacs(Path(one.files[0].path.removeprefix(IN_PACS)), [row], reader, notes)
    return [(Row(one.name, ()), files) for _, files in claims]
