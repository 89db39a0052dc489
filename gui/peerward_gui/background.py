"""Slow work runs in a thread, and its outcome comes back on the window's."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import shiboken6
from PySide6.QtCore import QObject, Qt, Signal

from peerward_agent.files import describe
from peerward_agent.progress import Progress, silent
from peerward_gui.remedies import for_the_window
from peerward_protocol.errors import PeerwardError

if TYPE_CHECKING:
    from peerward_agent.control.requests import Request

T = TypeVar("T")
log = logging.getLogger("peerward")
_PROGRESS_EVERY = 0.05


class Task:
    """Once it is cancelled, or its owner is deleted, nothing more is heard of it."""

    def __init__(self, owner: QObject) -> None:
        self._owner, self._cancelled = owner, False

    def cancel(self) -> None:
        self._cancelled = True

    @property
    def wanted(self) -> bool:
        return not self._cancelled and shiboken6.isValid(self._owner)


def in_background(
    owner: QObject,
    work: Callable[[Progress], T],
    done: Callable[[T], object],
    failed: Callable[[str], object],
    progress: Progress = silent,
) -> Task:
    """`work` must touch no widget. If it is no longer wanted, it ends at its next progress."""
    task, relay, last = Task(owner), _relay(), ("", 0.0)

    def tell(callback: Callable[..., object], *values: object) -> None:
        with suppress(RuntimeError):  # the application has quit meanwhile
            relay.posted.emit(lambda: task.wanted and callback(*values))

    def report(step: str, count: int, total: int) -> None:
        nonlocal last
        if not task.wanted:
            raise KeyboardInterrupt  # jobs and requests clean up after it, as after Ctrl-C
        if step != last[0] or count == total or time.monotonic() - last[1] > _PROGRESS_EVERY:
            last = step, time.monotonic()
            tell(progress, step, count, total)

    def run() -> None:
        try:
            # pydantic loads itself in a circle, which breaks if two threads enter it at different
            # points. This import lets one through, and the others wait for it.
            import peerward_protocol.values  # noqa: F401

            tell(done, work(report))
        except KeyboardInterrupt:
            pass
        except Exception as error:
            if task.wanted:
                tell(failed, explain(error))

    threading.Thread(target=run, daemon=True).start()
    return task


def ask(
    owner: QObject,
    home: Path,
    request: "Request",
    done: Callable[[Any], object],
    failed: Callable[[str], object],
    progress: Progress = silent,
) -> Task:
    return in_background(owner, asking(home, request), done, failed, progress)


def asking(home: Path, request: "Request") -> Callable[[Progress], Any]:
    """The work of putting a request to the site's daemon, or to one that is starting."""

    def work(report: Progress) -> Any:
        from peerward_agent.control.client import call_patiently

        return call_patiently(home, request, report)

    return work


def explain(error: BaseException) -> str:
    if isinstance(error, PeerwardError):
        return for_the_window(str(error))
    if isinstance(error, OSError):
        return describe(error)
    log.error("The window met a fault.", exc_info=error)
    return f"Peerward met a fault of its own ({type(error).__name__}: {error}). Try again."


class _Relay(QObject):
    posted = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self.posted.connect(self._call, Qt.ConnectionType.QueuedConnection)

    def _call(self, callback: Callable[[], object]) -> None:
        callback()


@cache
def _relay() -> _Relay:
    return _Relay()
