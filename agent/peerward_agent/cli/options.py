"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Home = Annotated[
    Path | None,
    typer.Option("--home", envvar="PEERWARD_HOME", metavar="DIR", help="The site's folder."),
]
StudyName = Annotated[str, typer.Argument(metavar="STUDY", help="A study's name or id.")]
StudyFile = Annotated[Path, typer.Argument(metavar="STUDY.toml", help="A study file.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Answer yes to a confirmation.")]
