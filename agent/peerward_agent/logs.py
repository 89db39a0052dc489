"""The daemon's two rotating logs: one in full, and one that may leave the hospital."""

import ast
import linecache
import logging
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path, PurePath
from typing import Any

from peerward_agent.places import private_folder

FOLDER, FULL, SHAREABLE = "logs", "site.log", "shareable.log"
MAX_BYTES, OLDER_KEPT = 2_000_000, 4
WITHHELD = "[withheld]"

_LINE, _TIME = "%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"

Names = Callable[[], Collection[str]]


@contextmanager
def logging_to(home: Path, names: Names) -> Iterator[None]:
    """`names` gives what peers know already: the names of sites and studies."""
    handlers = [
        _File(home / FOLDER / FULL, logging.Formatter(_LINE, _TIME)),
        _File(home / FOLDER / SHAREABLE, _Shareable(names)),
    ]
    # With no parent, so that the console has the last error once, and without a traceback.
    ending = logging.Logger("peerward")
    for handler in handlers:
        logging.root.addHandler(handler)
        ending.addHandler(handler)
    try:
        yield
    except Exception:
        ending.exception("The site stopped on an error.")
        raise
    finally:
        for handler in handlers:
            logging.root.removeHandler(handler)
            with suppress(OSError):
                handler.close()


def shareable_error(error: BaseException) -> list[str]:
    """Its kind and where it arose. Its message may quote a file's name or a table's cell."""
    lines, seen = [], set()
    cause: BaseException | None = error
    while cause and id(cause) not in seen:
        seen.add(id(cause))
        number = cause.errno if isinstance(cause, OSError) else None
        lines.append(type(cause).__name__ + (f", errno {number}" if type(number) is int else ""))
        for frame, line in traceback.walk_tb(cause.__traceback__):
            module = "/".join(PurePath(frame.f_code.co_filename).parts[-2:])
            lines.append(f"  {module}:{line} in {frame.f_code.co_name}")
        cause = cause.__cause__
    return lines


class _File(RotatingFileHandler):
    def __init__(self, path: Path, formatter: logging.Formatter) -> None:
        super().__init__(
            path, "a", MAX_BYTES, OLDER_KEPT, "utf-8", delay=True, errors="backslashreplace"
        )
        self.setFormatter(formatter)

    def _open(self) -> "TextIOWrapper[Any]":
        private_folder(Path(self.baseFilename).parent)
        Path(self.baseFilename).touch(0o600)
        return super()._open()

    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is said once on the console, and not again for each line that it costs."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


class _Shareable(logging.Formatter):
    """Text is kept only if it is a known name, or stands whole in the code that logs it."""

    def __init__(self, names: Names) -> None:
        super().__init__(_LINE, _TIME)
        self._names = names

    def format(self, record: logging.LogRecord) -> str:
        literals, names = _literals(record.pathname), self._names()

        def kept(value: object) -> object:
            if type(value) in (int, float):
                return value
            known = isinstance(value, str) and (value in literals or value in names)
            return value if known else WITHHELD

        message = str(kept(record.msg))
        if record.name == "peerward" and isinstance(record.args, tuple) and record.args:
            with suppress(TypeError):
                message %= tuple(map(kept, record.args))
        place = f"{record.filename}:{record.lineno}"
        lines = [f"{self.formatTime(record, _TIME)} {record.levelname} {place} {message}"]
        if record.levelno >= logging.WARNING and (error := sys.exception()):
            lines += [f"  {line}" for line in shareable_error(error)]
        return "\n".join(lines)


@cache
def _literals(source: str) -> frozenset[str]:
    nodes = ast.walk(ast.parse("".join(linecache.getlines(source))))
    return frozenset(
        node.value
        for node in nodes
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
