"""Starting Peerward's other processes: a daemon that outlives its starter, and the window."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from peerward_protocol.errors import PeerwardError

PEERWARD = (sys.executable, "-P", "-m", "peerward_agent")
LOG = "daemon.log"

APART: dict[str, Any]
"""For `subprocess`: no console of its own, and none of the starter's signals."""
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    APART = {"start_new_session": True}


class DetachedDaemon:
    def __init__(self, home: Path, options: Sequence[str]) -> None:
        self._log = home / LOG
        with open(self._log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
            self._began = log.tell()
            self.process = subprocess.Popen(
                [*PEERWARD, "run", "--quiet", "--home", str(home), *options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONIOENCODING": "utf-8"},
                **APART,
            )

    def complaint(self) -> str | None:
        """Its last words, if it gave up by itself."""
        if self.process.poll() not in (1, 2):
            return None
        with self._log.open("rb") as log:
            log.seek(self._began)
            lines = log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"See {self._log}."


def open_window(home: Path, *options: str) -> None:
    """Until it is closed."""
    if subprocess.call([sys.executable, "-P", "-m", "peerward_gui", str(home), *options]):
        raise PeerwardError(
            "The window could not open, or ended by a fault. It needs a desktop session, and any"
            " library that Qt names above. A site that was running still is."
        )
