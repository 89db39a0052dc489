"""Where a site's data is, and what a check of it found. Light enough for the daemon to import."""

from pathlib import Path

from peerward_protocol.values import Value

NOTHING_TO_TRAIN_ON = "There is no case to train on"
"""Begins the one error that does not stop an evaluation."""


class DataSource(Value):
    """A label table or a folder of classes, and how to read it. Paths are absolute."""

    path: Path
    images: Path | None = None
    pacs: Path | None = None
    """The file of the PACS that holds a table's images, from `archive_file`."""
    columns: dict[str, str] = {}  # noqa: RUF012  # Peerward's name -> the table's
    labels: dict[str, str] = {}  # noqa: RUF012  # the table's word -> the study's class
    extra_columns: tuple[str, ...] = ()
    """Columns of the table to copy into each case, under these names."""
    only: tuple[str, ...] | None = None
    """The ids of the cases to keep."""


class Skipped(Value):
    image: str
    reason: str


class Findings(Value):
    """Stays at the site: it names files."""

    images: int
    patients: int
    classes: dict[str, int]
    train_cases: int
    train_patients: int
    skipped: list[Skipped]
    warnings: list[str]
    errors: list[str]
    """Each of these stops an approval."""
    contents: str = ""
    """A hash of the cases, their labels and their sides, once they are prepared for a study."""
    splits: dict[str, int] = {}  # noqa: RUF012
    excluded: dict[str, int] = {}  # noqa: RUF012
    """How many were skipped for each kind of cause."""
