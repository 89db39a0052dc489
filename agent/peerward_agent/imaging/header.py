"""What a file says about itself, and the few things that tables and files both say."""

import re
from typing import Literal, NamedTuple

from peerward_agent.imaging.names import plain

FRONTAL = ("PA", "AP", "frontal")
RESULTS_MAKER = "Peerward research model"
"""The ManufacturerModelName of what we send to a PACS, which must never be read as input."""
_YEARS = {"y": 1.0, "m": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}


class Header(NamedTuple):
    """Text that is not known is empty."""

    kind: Literal["dicom", "picture", "nifti", "clutter"]
    patient: str = ""
    study_uid: str = ""
    series_uid: str = ""
    sop_uid: str = ""
    accession: str = ""
    modality: str = ""
    view: str = ""
    age: float | None = None
    sex: str = ""
    date: str = ""
    """YYYYMMDD, and then the time of day if it is known."""
    scanner: str = ""
    frames: int = 1
    plane: str = ""
    """For a slice of a volume: equal for slices that can be stacked."""
    depth: float = 0.0
    """Millimetres along the plane's normal."""
    length: float = 0.0
    """Millimetres from the file's first slice to its last."""
    axial: bool = False
    localiser: bool = False
    derived: bool = False
    unprocessed: bool = False
    """The detector's raw values, which are stored beside the image that people read."""
    other_body_part: bool = False
    lung_kernel: bool = False
    series_number: float = 0.0


def parse_view(text: str) -> str:
    """One of FRONTAL, "lateral", or nothing where the text names no view or several."""
    words = set(re.findall(r"[a-z]+", re.sub(r"\b([ap])[./-]([ap])\b", r"\1\2", plain(text))))
    views = {
        "PA": words & {"pa", "posteroanterior", "postero"},
        "AP": words & {"ap", "anteroposterior", "antero"},
        "lateral": words & {"lateral", "lat", "ll", "rl"} and not words & {"decubitus", "decub"},
    }
    named = [view for view, found in views.items() if found]
    if not named and "frontal" in words:
        return "frontal"
    return named[0] if len(named) == 1 else ""


def parse_age(text: str) -> float | None:
    """Years, from "58", "058Y", "6 months" or the "90+" of anonymised data."""
    number = r"\d{1,3}(?:[.,]\d+)?(?:e[+-]?0?\d)?"
    age = re.fullmatch(rf"[>≥]?=? ?({number}) ?\+? ?(?:([ymwd])[a-z /]*)?", plain(text))
    return float(age[1].replace(",", ".")) * _YEARS[age[2] or "y"] if age else None
