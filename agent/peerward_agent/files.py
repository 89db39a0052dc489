"""Writing a file so that a crash leaves the old one or the new one, and never a part."""

import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
OPEN_FOR = 2.0 if sys.platform == "win32" else 0.0


def flush(path: Path) -> None:
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def once_closed(action: Callable[[], T]) -> T:
    """Windows will not replace or delete a file that a reader or a virus scanner has open."""
    deadline = time.monotonic() + OPEN_FOR
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(0.02)
    return action()


def move_into_place(source: Path, target: Path) -> None:
    flush(source)
    once_closed(lambda: source.replace(target))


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
