"""What the files that start a site on Linux share: the service's unit and the menu's entry."""

from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from peerward_agent.control.launch import PEERWARD
from peerward_agent.files import replacing
from peerward_agent.places import home_folder
from peerward_protocol.errors import InputError
from peerward_protocol.values import digest


def name_for(home: Path) -> str:
    """Each of an account's sites has files of its own."""
    if home.resolve() == home_folder(None).resolve():
        return "peerward"
    return f"peerward-{digest(bytes(home.resolve()))[:8]}"


def command_for(home: Path, *words: str) -> list[str]:
    """With full paths, since neither systemd nor the menu has the shell's environment."""
    command = [*PEERWARD, *words, "--home", str(home)]
    if not all(map(str.isprintable, command)):
        raise InputError("The path of the site's folder has a control character. Rename it.")
    return command


def write_launcher(path: Path, values: Mapping[str, str]) -> None:
    """The packaged file of that kind, with other values for some of its keys."""
    template = resources.files(__package__).joinpath(f"peerward{path.suffix}").read_text("utf-8")
    lines = (line.partition("=") for line in template.splitlines())
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        text = "".join(f"{key}{sign}{values.get(key, old)}\n" for key, sign, old in lines)
        draft.write_text(text, encoding="utf-8")
