"""The part that each column plays, from what the site said, its heading, and what it holds."""

import re
from collections.abc import Iterable, Mapping

from peerward_agent.imaging.cases import Split
from peerward_agent.imaging.formats.original import IMAGE_ENDINGS
from peerward_agent.imaging.names import word
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.tables import columns
from peerward_agent.imaging.tables.labels import Task
from peerward_agent.imaging.tables.sheet import Sheet
from peerward_protocol.errors import InputError

SPLIT_WORDS: dict[str, Split] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "validate", "valid", "val", "dev", "tune"], "validation"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
}


def named_columns(source: DataSource, task: Task | None) -> tuple[dict[str, str], dict[str, str]]:
    """--columns names the column of a role, or of a class."""
    classes = {word(name) for name in task.classes} if task else set()
    roles, class_columns = {}, {}
    for ours, theirs in source.columns.items():
        if word(ours) in classes:
            class_columns[theirs] = ours
        elif role := columns.role_named(ours):
            roles[role] = theirs
        else:
            raise InputError(
                f'--columns {ours}={theirs}: "{ours}" is neither a class of the study nor one of '
                f"{', '.join(columns.ROLES)}.{columns.suggestion(ours, list(columns.ROLES))}"
            )
    return roles, class_columns


def roles_of(sheet: Sheet, named: Mapping[str, str], of_classes: Iterable[str]) -> dict[str, int]:
    taken = [columns.position(sheet.name, sheet.header, name) for name in of_classes]
    roles = columns.by_heading(sheet.name, sheet.header, named, taken)
    guessed = {role: at for role, at in roles.items() if role not in named}
    headings = {role: columns.heading(sheet.header[at]) for role, at in guessed.items()}
    # A column that is only called "set" may hold something else, and "exam" a description.
    if headings.get("split", "split") != "split" and not any(
        word(cell) in SPLIT_WORDS for cell in sheet.column(roles["split"])
    ):
        del roles["split"]
    if "exam" in guessed and not any(
        re.fullmatch(r"\S*\d\S*", cell) for cell in sheet.column(roles["exam"])
    ):
        del roles["exam"]
    if "image" not in named and roles.keys().isdisjoint(columns.EXAM_KEYS):
        of_files = [at for at in range(len(sheet.header)) if _are_files(sheet.column(at))]
        if len(of_files) == 1:
            roles["image"] = of_files[0]
    if (
        headings.get("image") == "id"
        and "patient" in roles
        and _counts(sheet.column(roles["image"]))
    ):
        name = sheet.header[roles["image"]]
        raise InputError(
            f'{sheet.name}: the column "{name}" may name the images, or only count the rows. '
            f'Give --columns "image={name}", or --columns "image=" to match rows by patient.'
        )
    return roles


def keys_of(sheet: Sheet, roles: Mapping[str, int], named: Mapping[str, str]) -> list[str]:
    """The roles that name a row's images, in the order to try them."""
    keys = [key for key in columns.KEYS if key in roles]
    keys.sort(key=lambda key: key not in named or key == "patient")
    if not keys:
        raise InputError(
            f'{sheet.name} has no column that names the images, such as "image" or "accession". '
            f"{columns.listing(sheet.header)} Name yours with --columns image=NAME."
        )
    # A row that lacks its file name must not claim every image of its patient.
    return keys[:1] + [key for key in keys[1:] if key != "patient"]


def _are_files(cells: list[str]) -> bool:
    return 2 * sum(cell.lower().endswith(IMAGE_ENDINGS) for cell in cells) > len(cells)


def _counts(cells: list[str]) -> bool:
    return bool(cells) and any(
        all(cell == str(n) for n, cell in enumerate(cells, first)) for first in (0, 1)
    )
