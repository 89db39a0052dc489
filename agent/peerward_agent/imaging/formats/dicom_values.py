"""Header values as scanners really write them: empty, padded, repeated, or with a comma."""

import math

from pydicom import Dataset
from pydicom.multival import MultiValue

from peerward_agent.imaging.names import printable


def text(dataset: Dataset, keyword: str) -> str:
    try:
        value = dataset.get(keyword)
    except Exception:  # pydicom converts on first use, and a damaged value raises anything
        return ""
    if isinstance(value, MultiValue | list):
        value = "\\".join(map(str, value))
    elif isinstance(value, bytes):
        value = value.decode("latin-1")
    return "" if value is None else printable(str(value).strip("\0 "))


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """The values of an element that is stored as text. NaN for one that is not a number."""
    element = dataset.get_item(keyword)
    if element is None:
        return []
    stored = element.value
    written = stored.decode("latin-1") if isinstance(stored, bytes) else text(dataset, keyword)
    return [_number(part) for part in written.split("\\") if part.strip("\0 ")]


def number(dataset: Dataset, keyword: str, default: float) -> float:
    found = numbers(dataset, keyword)
    return found[0] if found and not math.isnan(found[0]) else default


def first_item(dataset: Dataset, keyword: str) -> Dataset | None:
    items = dataset.get(keyword)
    return items[0] if items and isinstance(items[0], Dataset) else None


def frame_group(dataset: Dataset, index: int, keyword: str) -> Dataset:
    """Where a frame's values are: its own functional group, the shared one, or the top level."""
    own = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    shared = first_item(dataset, "SharedFunctionalGroupsSequence")
    for groups in (own[index] if index < len(own) else None, shared):
        if groups is not None and (item := first_item(groups, keyword)) is not None:
            return item
    return dataset


def _number(written: str) -> float:
    try:
        value = float(written.strip("\0 ").replace(",", "."))
    except ValueError:
        return math.nan
    return value if math.isfinite(value) else math.nan
