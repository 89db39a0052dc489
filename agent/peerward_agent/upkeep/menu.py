"""The window's entry in a Linux desktop's menu."""

import re
import sys
from pathlib import Path

import platformdirs

from peerward_agent.upkeep.launchers import command_for, name_for, write_launcher
from peerward_protocol.errors import InputError, PeerwardError


def entry_file(home: Path) -> Path:
    return platformdirs.user_data_path() / "applications" / f"{name_for(home)}.desktop"


def install_entry(home: Path, icon: Path) -> Path:
    if sys.platform in ("win32", "darwin"):
        raise PeerwardError("This is for Linux. Here, make a shortcut that runs `peerward gui`.")
    entry, command = entry_file(home), " ".join(map(_quoted, command_for(home, "gui")))
    name = "Peerward" if entry.stem == "peerward" else f"Peerward ({home.name})"
    values = {"Name": name, "Exec": command, "Icon": str(icon)}
    write_launcher(entry, {key: value.replace("\\", "\\\\") for key, value in values.items()})
    return entry


def remove_entry(home: Path) -> Path:
    if not (entry := entry_file(home)).exists():
        raise InputError(f"The site in {home} has no entry in the menu.")
    entry.unlink()
    return entry


def _quoted(word: str) -> str:
    return '"' + re.sub(r'["`$\\]', r"\\\g<0>", word).replace("%", "%%") + '"'
