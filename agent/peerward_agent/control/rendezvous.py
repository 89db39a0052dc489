"""How a command finds the daemon of a home folder, or finds that there is none."""

from pathlib import Path

from filelock import FileLock, Timeout

from peerward_agent.files import once_closed, replacing
from peerward_protocol.values import CurveKey, Hex32, Value


class NoDaemonError(Exception):
    """It has stopped, or has not started yet."""


class Doorway(Value):
    """Whoever can read this file controls the site, so it is the owner's alone."""

    port: int
    server: CurveKey
    secret: Hex32


def try_lock(home: Path) -> FileLock | None:
    """Only the holder of this lock may write the home folder."""
    lock = FileLock(home / "lock", mode=0o600, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return None
    withdraw(home)  # left by a daemon that was killed
    return lock


def announce(home: Path, doorway: Doorway) -> None:
    with replacing(home / "control.json", private=True) as path:
        path.write_text(doorway.model_dump_json(), encoding="utf-8")


def withdraw(home: Path) -> None:
    once_closed(lambda: (home / "control.json").unlink(missing_ok=True))


def find(home: Path) -> Doorway | None:
    try:
        return Doorway.model_validate_json(once_closed((home / "control.json").read_bytes))
    except FileNotFoundError:
        return None
