"""Puts a request to the site: to its daemon if one runs, else to the same handlers in here."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from peerward_agent.cli.output import note, progress_bars
from peerward_agent.places import home_folder, require_site
from peerward_agent.progress import Progress, silent

if TYPE_CHECKING:
    from peerward_agent.control.requests import Request

WAITING = "Waiting for another peerward command on this site to finish..."


def ask(home: Path | None, request: "Request", progress: Progress = silent) -> Any:
    from peerward_agent.control import rendezvous

    folder = require_site(home_folder(home))
    attempts = 0
    while not (lock := rendezvous.try_lock(folder)):
        from peerward_agent.control.client import NoDaemonError, call

        try:
            return call(folder, request, progress)
        except NoDaemonError:
            time.sleep(0.05)
            if (attempts := attempts + 1) == 60:
                note(WAITING)
    try:
        from peerward_agent.daemon.handlers import answer
        from peerward_agent.daemon.lifetime import as_site

        return as_site(folder, lambda agent: answer(agent, request, progress))
    finally:
        lock.release()


def ask_showing_progress(home: Path | None, request: "Request") -> Any:
    with progress_bars() as progress:
        return ask(home, request, progress)
