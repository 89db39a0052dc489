"""Who and what a DICOM file shows, and where its slices lie."""

import re
from datetime import datetime

import numpy as np
from pydicom import Dataset

from peerward_agent.imaging.formats.dicom_values import (
    first_item,
    frame_group,
    number,
    numbers,
    text,
)
from peerward_agent.imaging.formats.frame import Place
from peerward_agent.imaging.header import RESULTS_MAKER, Header, parse_age, parse_view

# These have pixels, but are drawings, masks or scanned paper.
_NOT_PICTURES = {"SEG", "RTDOSE", "DOC", "SR", "PR", "KO"}
_SLICED = {"CT", "MR", "PT"}
_CHEST = re.compile(r"chest|thora|torax|lung|pulm|whole|\bcap\b|ctpa|hrct", re.IGNORECASE)
_ELSEWHERE = re.compile(
    r"\b(head|brain|skull|neck|abd|pelv|[ctl]?spine|liver|shoulder|elbow|wrist|hand|hip|knee|ankle"
    r"|foot|extremity)",
    re.IGNORECASE,
)
# GE and Canon's lung kernels, Siemens's from B50 up, and Philips's sharp ones.
_LUNG_KERNEL = re.compile(r"lung|bone|^FC[58]\d|^[BI][a-z]?[5-9]\d|^(L|Y[A-D])$", re.IGNORECASE)


def header(dataset: Dataset) -> Header:
    modality = text(dataset, "Modality").upper()
    ours = text(dataset, "ManufacturerModelName") == RESULTS_MAKER
    if ours or modality in _NOT_PICTURES or not _should_have_pixels(dataset):
        return Header("clutter")
    image_type = text(dataset, "ImageType").upper()
    date = _date(dataset)
    part = f"{text(dataset, 'BodyPartExamined')} {text(dataset, 'SeriesDescription')}"
    found = Header(
        "dicom",
        patient=text(dataset, "PatientID"),
        study_uid=text(dataset, "StudyInstanceUID"),
        series_uid=text(dataset, "SeriesInstanceUID"),
        sop_uid=text(dataset, "SOPInstanceUID"),
        accession=text(dataset, "AccessionNumber"),
        modality=modality,
        view="" if modality in _SLICED else _view(dataset),
        age=_age(dataset, date),
        sex=text(dataset, "PatientSex"),
        date=date and date + re.sub(r"\D", "", text(dataset, "StudyTime"))[:6],
        scanner=f"{text(dataset, 'Manufacturer')} {text(dataset, 'ManufacturerModelName')}".strip(),
        frames=frame_count(dataset),
        localiser=modality in _SLICED and bool(re.search("LOCALIZER|SCOUT|TOPO", image_type)),
        derived=image_type.startswith("DERIVED"),
        unprocessed=text(dataset, "PresentationIntentType") == "FOR PROCESSING",
        other_body_part=names_another_part(part),
    )
    if modality not in _SLICED or found.localiser:
        return found
    first, last = place(dataset, 0), place(dataset, found.frames - 1)
    if first is None or last is None:
        # Anonymisers remove positions, but only a screenshot also lacks Hounsfield units.
        return found._replace(plane="unknown") if has_hounsfield(dataset) else found
    return found._replace(
        plane=f"{dataset.Rows} {dataset.Columns} {np.rint(first.normal * 20).astype(int).tolist()}",
        depth=float(first.corner @ first.normal),
        length=abs(float((last.corner - first.corner) @ first.normal)),
        axial=bool(first.normal[2] > 0.8),
        lung_kernel=bool(_LUNG_KERNEL.search(text(dataset, "ConvolutionKernel"))),
        series_number=number(dataset, "SeriesNumber", 0),
    )


def names_another_part(description: str) -> bool:
    return bool(_ELSEWHERE.search(description) and not _CHEST.search(description))


def frame_count(dataset: Dataset) -> int:
    return max(1, int(number(dataset, "NumberOfFrames", 1)))


def has_hounsfield(dataset: Dataset) -> bool:
    """A CT scanner's screenshots and scout views also say that they are CT."""
    rescale = frame_group(dataset, 0, "PixelValueTransformationSequence")
    return (
        text(dataset, "Modality").upper() == "CT"
        and text(dataset, "PhotometricInterpretation").startswith("MONO")
        and (dataset.get("BitsStored") or 16) > 8
        and "LOCALIZER" not in text(dataset, "ImageType").upper()
        and (
            text(dataset, "SOPClassUID").startswith("1.2.840.10008.5.1.4.1.1.2")
            or "ModalityLUTSequence" in rescale
            or number(rescale, "RescaleIntercept", 0) < 0
        )
    )


def place(dataset: Dataset, index: int) -> Place | None:
    corner = numbers(frame_group(dataset, index, "PlanePositionSequence"), "ImagePositionPatient")
    plane = frame_group(dataset, index, "PlaneOrientationSequence")
    axes = numbers(plane, "ImageOrientationPatient") or [1, 0, 0, 0, 1, 0]
    spacing = numbers(frame_group(dataset, index, "PixelMeasuresSequence"), "PixelSpacing")
    if len(spacing) != 2 or not all(step > 0 for step in spacing):
        spacing = [1, 1]
    if len(corner) != 3 or len(axes) != 6 or np.isnan(corner + axes).any():
        return None
    across, down = np.array(axes[:3], float), np.array(axes[3:], float)
    if across @ across * (down @ down) - (across @ down) ** 2 < 0.25:
        return None
    return Place(np.array(corner), across * spacing[1], down * spacing[0])


def _should_have_pixels(dataset: Dataset) -> bool:
    """An image that was cut off before its pixels is damaged, and must not pass for a report."""
    sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    return "Rows" in dataset or not sop_class or "Image Storage" in getattr(sop_class, "name", "")


def _view(dataset: Dataset) -> str:
    code = first_item(dataset, "ViewCodeSequence")
    return (
        parse_view(text(dataset, "ViewPosition"))
        or parse_view(text(code, "CodeMeaning") if code else "")
        or parse_view(text(dataset, "SeriesDescription"))
        or {"A": "lateral", "P": "lateral", "L": "frontal", "R": "frontal"}.get(
            text(dataset, "PatientOrientation")[:1], ""
        )
    )


def _date(dataset: Dataset) -> str:
    for keyword in ("StudyDate", "SeriesDate", "AcquisitionDate", "ContentDate"):
        if len(digits := re.sub(r"\D", "", text(dataset, keyword))) == 8:
            return digits
    return ""


def _age(dataset: Dataset, date: str) -> float | None:
    if (age := parse_age(text(dataset, "PatientAge"))) is not None:
        return age
    birth = re.sub(r"\D", "", text(dataset, "PatientBirthDate"))
    try:
        born, seen = (datetime.strptime(day, "%Y%m%d") for day in (birth, date))
    except ValueError:
        return None
    return seen.year - born.year - ((seen.month, seen.day) < (born.month, born.day))
