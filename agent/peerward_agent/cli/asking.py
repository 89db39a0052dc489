"""Puts a request to the site: to its daemon if one runs, else to the same handlers in here."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from peerward_agent.cli.output import note, progress_bars
from peerward_agent.places import home_folder, require_site
from peerward_agent.progress import Progress, silent

if TYPE_CHECKING:
    from peerward_agent.control.requests import Request

T = TypeVar("T")


def ask(home: Path | None, request: "Request", progress: Progress = silent) -> Any:
    def of_the_daemon(folder: Path) -> Any:
        from peerward_agent.control.client import call

        return call(folder, request, progress)

    def here(folder: Path) -> Any:
        from peerward_agent.daemon.handlers import answer, rounds_needed
        from peerward_agent.daemon.lifetime import as_site

        handle = partial(answer, request=request, progress=progress)
        return as_site(folder, handle, last_rounds=rounds_needed(request))

    return with_site(home, here, of_the_daemon)


def with_site(home: Path | None, holding: Callable[[Path], T], otherwise: Callable[[Path], T]) -> T:
    """`holding` runs under the lock; `otherwise` if a daemon has it. Another command is awaited."""
    from peerward_agent.control import rendezvous

    folder, waits = require_site(home_folder(home)), 0
    while not (lock := rendezvous.try_lock(folder)):
        if rendezvous.find(folder):
            with suppress(rendezvous.NoDaemonError):
                return otherwise(folder)
        time.sleep(0.05)
        if (waits := waits + 1) == 60:
            note("Waiting for another peerward command on this site to finish...")
    try:
        return holding(folder)
    finally:
        lock.release()


def ask_showing_progress(home: Path | None, request: "Request") -> Any:
    with progress_bars() as progress:
        return ask(home, request, progress)
