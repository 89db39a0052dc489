"""Writing a file so that a crash leaves the old one or the new one, and never a part."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def move_into_place(source: Path, target: Path) -> None:
    flush(source)
    source.replace(target)


@contextmanager
def replacing(target: Path, *, private: bool = False) -> Iterator[Path]:
    """A path to write, which takes the target's place if the block ends well."""
    draft = target.with_name(f".{secrets.token_hex(6)}.draft")
    try:
        draft.touch(mode=0o600 if private else 0o666)
        yield draft
        move_into_place(draft, target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(target)
        raise
    finally:
        draft.unlink(missing_ok=True)


def describe(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    return (
        f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror or error}."
    )
