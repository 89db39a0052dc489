"""Making a site and joining a consortium, for the commands and for the window."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from peerward_agent.cli.asking import ask, with_site
from peerward_agent.cli.reach import dialable
from peerward_agent.places import has_site
from peerward_protocol.errors import InputError


def join_consortium(
    folder: Path, code: str, name: str | None, reach: dict[str, Any], via: str | None = None
) -> Any:
    """Makes the site, if there is none."""
    from peerward_agent.control.requests import Join
    from peerward_protocol.invitation import Invitation

    Invitation.from_code(code)
    tunnel = dialable(via) if via is not None else None
    if not has_site(folder):
        if name is None:
            raise InputError("Give the new site a name, with --name NAME.")
        create_site(folder, name, reach)
    naming = {"name": _checked(name)} if name else {}
    return ask(folder, Join(code=code, config=reach | naming, via=tunnel))


def create_site(folder: Path, name: str, reach: dict[str, Any]) -> None:
    from peerward_agent.network.interfaces import settle
    from peerward_agent.store.config import Config
    from peerward_agent.store.home import create_home

    default = {} if "listen" in reach else {"listen": settle("0.0.0.0:0")}
    create_home(folder, Config(name=_checked(name), **reach | default))


def reshape_site(folder: Path, name: str, reach: dict[str, Any]) -> None:
    """For a site that has never run, so that what was typed last is what counts."""
    from peerward_agent.store.home import Home

    def configure(folder: Path) -> None:
        with closing(Home(folder).db) as db:
            db.configure(name=_checked(name), **reach)

    def refuse(folder: Path) -> None:
        raise InputError(f"{folder} holds a site already, which is running.")

    with_site(folder, configure, refuse)


def _checked(name: str) -> str:
    from pydantic import TypeAdapter, ValidationError

    from peerward_protocol.values import Name

    with suppress(ValidationError):
        if "," not in name:  # it separates the names in --sites
            return TypeAdapter(Name).validate_python(name)
    raise InputError("A site's name has 1 to 64 printable characters, and no comma.")
