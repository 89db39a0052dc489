"""Options that several commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from peerward_protocol.errors import InputError, PeerwardError

Home = Annotated[
    Path | None,
    typer.Option("--home", envvar="PEERWARD_HOME", metavar="DIR", help="The site's home folder."),
]
StudyName = Annotated[str, typer.Argument(metavar="STUDY", help="A study's name or id.")]
StudyFile = Annotated[Path, typer.Argument(metavar="STUDY.toml", help="A study file.")]
NewZip = Annotated[
    Path, typer.Option(metavar="FILE.zip", help="A new file, or a folder for a dated one.")
]
NoDiscovery = Annotated[
    bool, typer.Option("--no-discovery", help="Do not look for peers on this subnet (zeroconf).")
]
Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Cores to use. All, if left out.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Answer yes to a confirmation.")]


def confirm(context: typer.Context, question: str) -> None:
    """`main` passes `--yes` on as the context's object, wherever it stood."""
    if context.obj:
        return
    if not sys.stdin.isatty():
        raise InputError(f"{question} There is no terminal to ask at, so add --yes to agree.")
    if not typer.confirm(question, err=True):
        raise PeerwardError("Nothing was changed.")
