"""Keeps a daemon running for the window. Its methods block, and are for a thread."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from peerward_agent.control.launch import DetachedDaemon
from peerward_protocol.errors import PeerwardError

START_EVERY = 5.0


class Keeper:
    def __init__(self, home: Path, options: Sequence[str] = (), may_start: bool = True) -> None:
        self.home, self.may_start = home, may_start
        self.wanted = may_start
        """False once the operator has stopped the site."""
        self.daemon: DetachedDaemon | None = None
        self._options = options
        self._started = -math.inf

    def status(self) -> dict[str, Any] | None:
        """None while no daemon answers."""
        from peerward_agent.control.client import call
        from peerward_agent.control.rendezvous import NoDaemonError
        from peerward_agent.control.requests import Status

        try:
            found: dict[str, Any] = call(self.home, Status())
        except NoDaemonError:
            self._start()
            return None
        if self.daemon and self.daemon.process.poll() is not None:
            self.daemon = None  # another one got there first
        return found

    def _start(self) -> None:
        from peerward_agent.control.rendezvous import try_lock
        from peerward_agent.places import require_site

        if (self.daemon and self.daemon.process.poll() is None) or not self.wanted:
            return
        complaint = self.daemon and self.daemon.complaint()
        # Whoever holds the lock is a daemon that is starting, or a command that will soon end.
        due = time.monotonic() > self._started + START_EVERY
        if due and (lock := try_lock(require_site(self.home))):
            lock.release()
            self.daemon, self._started = DetachedDaemon(self.home, self._options), time.monotonic()
        if complaint:
            raise PeerwardError(complaint)
