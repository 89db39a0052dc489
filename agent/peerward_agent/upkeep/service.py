"""The site's daemon as a service of its operator's own systemd."""

import getpass
import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from peerward_agent.upkeep.launchers import command_for, name_for, write_launcher
from peerward_protocol.errors import InputError, PeerwardError


def unit_file(home: Path) -> Path:
    return platformdirs.user_config_path() / "systemd" / "user" / f"{name_for(home)}.service"


def install_service(home: Path, options: Sequence[str]) -> Path:
    _systemctl("daemon-reload")  # before anything is written, to see that there is a systemd
    unit, command = unit_file(home), command_for(home, "run", *options)
    write_launcher(unit, {"ExecStart": " ".join(["/usr/bin/env", *map(_quoted, command)])})
    _systemctl("enable", unit.name)
    _systemctl("restart", unit.name)
    return unit


def remove_service(home: Path) -> Path:
    if not (unit := unit_file(home)).exists():
        raise InputError(f"The site in {home} has no service.")
    _systemctl("disable", "--now", unit.name)
    unit.unlink()
    _systemctl("daemon-reload")
    return unit


def outlive_logout() -> str | None:
    """Nothing if the service will run from boot. Else the command for an administrator."""
    command = ["loginctl", "--no-ask-password", "enable-linger"]
    allowed = subprocess.run(command, capture_output=True).returncode == 0
    return None if allowed else f"sudo loginctl enable-linger {getpass.getuser()}"


def _systemctl(*words: str) -> None:
    if not shutil.which("systemctl"):
        raise PeerwardError(
            "This machine has no systemd. Have its own scheduler start `peerward run` under your"
            " account: see docs/upkeep.md."
        )
    done = subprocess.run(["systemctl", "--user", *words], capture_output=True, text=True)
    if done.returncode:
        raise PeerwardError(
            f"`systemctl --user {' '.join(words)}` failed: {done.stderr.strip()}\n"
            "It needs a login of the operator's own, at the desktop or by SSH, and not su or sudo."
        )


def _quoted(word: str) -> str:
    return '"' + re.sub(r"[%$]", r"\g<0>\g<0>", re.sub(r'["\\]', r"\\\g<0>", word)) + '"'
