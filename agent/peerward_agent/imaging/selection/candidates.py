"""Decoded images on their way to becoming cases."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from peerward_agent.imaging.cases import Case, Split
from peerward_agent.imaging.decoding.cache import Prepared
from peerward_agent.imaging.decoding.reader import Reader
from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.matching.claims import Claim
from peerward_agent.imaging.matching.grouping import Files
from peerward_agent.imaging.names import plain, printable, word
from peerward_agent.imaging.notes import Cause, Notes
from peerward_agent.imaging.tables.labels import Labels
from peerward_agent.imaging.tables.rows import Row

_VIEW_IN_NAME = re.compile(r"(?<![a-z])(frontal|lateral)[^a-z/\\]*\.\w+$")
_PATIENT_IN_PATH = re.compile(r"(?:^|[/\\])(patient[-_ ]?\d+)[/\\]", re.IGNORECASE)
_NOBODY = {"anon", "anonymous", "anonymized", "anonymised", "unknown", "none", "noid", "removed"}


@dataclass(slots=True)
class Candidate:
    """Where the table and the header both speak, the table is believed."""

    row: Row
    files: Files
    prepared: Prepared
    slice_index: int | None
    labels: Labels
    patient: str
    patient_known: bool

    @property
    def id(self) -> str:
        content = self.prepared.content
        return content if self.slice_index is None else f"{content}-{self.slice_index}"

    @property
    def name(self) -> str:
        name = printable(self.row.name)
        return name if self.slice_index is None else f"{name} (slice {self.slice_index + 1})"

    @property
    def digest(self) -> str:
        """Equal for equal pixels, and empty for blank ones."""
        digests = self.prepared.digests
        return "".join(digests) if self.slice_index is None else digests[self.slice_index]

    @property
    def exam(self) -> str:
        return self.row.exam or self.prepared.header.study_uid

    @property
    def view(self) -> str:
        said, own = self.row.view, self.prepared.header.view
        if not said and not own and (named := _VIEW_IN_NAME.search(self.files[0].name.lower())):
            return named[1]
        return own if not said or (said == "frontal" and own in ("PA", "AP")) else said

    @property
    def age(self) -> float | None:
        return self.prepared.header.age if self.row.age is None else self.row.age

    @property
    def date(self) -> str:
        said, own = self.row.date, self.prepared.header.date
        return own if own.startswith(said) else said

    def as_case(self, split: Split, pixel_file: str) -> Case:
        whole, header = self.slice_index is None, self.prepared.header
        traits = {
            "sex": self.row.sex or header.sex,
            "age": "" if self.age is None else str(int(self.age)),
            "view": self.view,
            "scanner": self.row.scanner or header.scanner,
        }
        return Case(
            *(self.id, self.patient, self.labels, split, self.name),
            *(self.files, self.slice_index, pixel_file),
            row=self.prepared.row + (self.slice_index or 0),
            slices=len(self.prepared.digests) if whole else 1,
            columns={name: text for name, text in traits.items() if text} | self.row.columns,
            digest=self.prepared.digests[self.slice_index or 0],
        )


def decode_claims(claims: Sequence[Claim], reader: Reader, notes: Notes) -> Iterator[Candidate]:
    decoded = reader.pixels([files for _, files in claims])
    pseudonyms = defaultdict(set)
    for row, files in claims:
        if _is_someone(row.patient) and isinstance(prepared := decoded[files], Prepared):
            pseudonyms[prepared.header.patient].add(plain(row.patient))
    for row, files in claims:
        prepared = decoded[files]
        if isinstance(prepared, Unreadable):
            notes.skip(row.name, Cause.UNREADABLE, prepared.reason)
            continue
        patient = _patient(row, prepared.header.patient, pseudonyms[prepared.header.patient])
        known = bool(patient)
        if not known:
            # The images of one exam are one patient's, whoever that is.
            exam = row.siblings or row.exam or prepared.header.study_uid or prepared.content
            patient = f"unknown-{hashlib.sha256(ascii(exam).encode()).hexdigest()[:20]}"
        count = len(prepared.digests)
        for index in range(count) if reader.rendering.ct_unit == "slice" and count > 1 else [None]:
            candidate = Candidate(row, files, prepared, index, row.labels, plain(patient), known)
            if candidate.digest:
                yield candidate
            else:
                notes.skip(candidate.name, Cause.BLANK, "the image is blank")


def _patient(row: Row, in_header: str, pseudonyms: set[str]) -> str:
    """`pseudonyms` are what the table's other rows call the header's patient.

    A folder comes last, as each export numbers its patients afresh.
    """
    if _is_someone(row.patient):
        return row.patient
    if _is_someone(in_header):
        return min(pseudonyms) if len(pseudonyms) == 1 else in_header
    in_path = _PATIENT_IN_PATH.search(row.name)
    return in_path[1] if in_path else ""


def _is_someone(patient: str) -> bool:
    return bool(patient) and word(patient) not in _NOBODY
