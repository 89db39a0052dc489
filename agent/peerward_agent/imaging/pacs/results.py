"""A model's result as DICOM: its attention map as a picture, and its probabilities as a report."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import highdicom
import numpy as np
from highdicom import sr
from PIL import Image, ImageDraw
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from peerward_agent.imaging.formats.dicom_values import text
from peerward_agent.imaging.header import RESULTS_MAKER

NOTICE = "RESEARCH ONLY - NOT FOR DIAGNOSIS"
_OURS = "99PEERWARD"
_MAP_SERIES, _REPORT_SERIES = 9901, 9902
_TO_FILE_IT = (
    *("PatientID", "IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("StudyInstanceUID", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
    *("ReferringPhysicianName", "StudyDescription"),
)


class Result(NamedTuple):
    model: str
    """Its name and id, for a person."""
    version: str
    """Differs whenever the same image could get another result."""
    prediction: str
    probabilities: Mapping[str, float]
    mapped: str
    """The class that the map shows the evidence for."""
    remarks: Sequence[str]


def result_uids(version: str, exam: str, case: str) -> list[tuple[str, str]]:
    """The series and instance of the map, and of the report. Equal results get equal UIDs."""
    return [
        (
            uid.generate_uid(entropy_srcs=[f"peerward {kind} {version} {exam}"]),
            uid.generate_uid(entropy_srcs=[f"peerward {kind} {version} {exam} {case}"]),
        )
        for kind in ("map", "report")
    ]


def as_dicom(
    result: Result, picture: Image.Image, sources: Sequence[Dataset], case: str, number: int
) -> list[Dataset]:
    """`sources` are the headers of the case's files, and `number` its place in its exam."""
    exam = sources[0].StudyInstanceUID
    (map_series, map_uid), (report_series, report_uid) = result_uids(result.version, exam, case)
    shared: dict[str, Any] = {
        "instance_number": number,
        "manufacturer": "Peerward",
        "manufacturer_model_name": RESULTS_MAKER,
        "specific_character_set": "ISO_IR 192",
    }
    evidence = [_bare(source) for source in sources]
    capture = highdicom.sc.SCImage(
        np.asarray(_captioned(picture, result)),
        *("RGB", 8, "PATIENT", exam, map_series, _MAP_SERIES, map_uid),
        patient_orientation=("L", "F"),
        series_description="RESEARCH ONLY: Peerward attention map",
        **shared,
    )
    # The map may be of a lateral view or of several slices, so it claims no orientation.
    capture.PatientOrientation, capture.Laterality = [], ""
    capture.ConversionType, capture.BurnedInAnnotation = "WSD", "YES"
    capture.ImageComments = f"{NOTICE}. Evidence for {result.mapped}. {result.model}"
    capture.SourceImageSequence = [_reference(source) for source in evidence]
    report = sr.ComprehensiveSR(
        evidence,
        _content(result, evidence),
        *(report_series, _REPORT_SERIES, report_uid),
        is_complete=True,
        series_description="RESEARCH ONLY: Peerward probabilities",
        **shared,
    )
    for made in capture, report:
        made.ContentQualification = "RESEARCH"
        _file_under(made, sources[0])
    return [capture, report]


def _bare(source: Dataset) -> Dataset:
    """highdicom refuses much that scanners write, so it is given only the UIDs."""
    bare = Dataset()
    for keyword in "PatientID", *_TO_FILE_IT[2:-1]:
        setattr(bare, keyword, None)
    for keyword in "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID":
        bare[keyword] = source[keyword]
    return bare


def _file_under(made: Dataset, source: Dataset) -> None:
    """A PACS compares these with the exam's own, so they are copied as they are."""
    for keyword in _TO_FILE_IT:
        if text(source, keyword):
            made[keyword] = copy.copy(source[keyword])
            if made[keyword].VR == "PN":
                # A name remembers the bytes that it came as, which were in another character set.
                made[keyword].value = text(source, keyword)


def _reference(source: Dataset) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID = source.SOPClassUID
    item.ReferencedSOPInstanceUID = source.SOPInstanceUID
    return item


def _captioned(picture: Image.Image, result: Result) -> Image.Image:
    """A picture gets exported and printed without its header."""
    size = max(11, picture.width // 45)
    width, lines = max(picture.width, 24 * size), f"{NOTICE}\nEvidence for {result.mapped}"
    sheet = Image.new("RGB", (width, picture.height + 3 * size))
    sheet.paste(picture, ((width - picture.width) // 2, 0))
    ImageDraw.Draw(sheet).text((size // 2, picture.height + size // 4), lines, font_size=size)
    return sheet


def _content(result: Result, evidence: Sequence[Dataset]) -> Dataset:
    def words(code: Code, value: str) -> sr.ContentItem:
        return sr.TextContentItem(code, value, "CONTAINS")

    comment = Code("121106", "DCM", "Comment")
    items = [
        words(comment, f"{NOTICE}. Peerward is not a medical device."),
        words(Code("111001", "DCM", "Algorithm Name"), result.model),
        words(Code("PREDICTION", _OURS, "Prediction"), result.prediction or "none"),
    ]
    for name, chance in result.probabilities.items():
        finding = sr.ContainerContentItem(Code("CLASS", _OURS, "Class"), False, None, "CONTAINS")
        probability, no_unit = Code("122157", "DCM", "Probability"), Code("1", "UCUM", "no units")
        finding.ContentSequence = sr.ContentSequence(
            [
                words(Code("121071", "DCM", "Finding"), name),
                sr.NumContentItem(
                    probability, round(chance, 6), no_unit, relationship_type="CONTAINS"
                ),
            ]
        )
        items.append(finding)
    items += [words(comment, remark) for remark in result.remarks]
    source = Code("121112", "DCM", "Source of Measurement")
    items += [
        sr.ImageContentItem(
            source, one.SOPClassUID, one.SOPInstanceUID, relationship_type="CONTAINS"
        )
        for one in evidence
    ]
    root = sr.ContainerContentItem(Code("RESULT", _OURS, "Research model output"), False)
    root.ContentSequence = sr.ContentSequence(items)
    return root
