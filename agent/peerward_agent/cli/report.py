"""`peerward report`."""

from pathlib import Path
from typing import Annotated

import typer

from peerward_agent.cli.asking import ask_showing_progress
from peerward_agent.cli.model_use import writable
from peerward_agent.cli.options import Home, Json, StudyName
from peerward_agent.cli.output import print_result


def report(
    study: StudyName,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="Where to write the report.")],
    no_compare: Annotated[
        bool, typer.Option("--no-compare", help="Do not train this site alone, to compare with.")
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Write a study's report, and say whether joining was worth it for this site."""
    from peerward_agent.control.requests import Report

    request = Report(study=study, out=writable(out).absolute(), compare=not no_compare)
    made = ask_showing_progress(home, request)
    answer = f"Was it worth joining? {made['worth_joining']}\n\n" if made["worth_joining"] else ""
    print_result(as_json, made, f"{answer}Wrote {out}, and its tables to {made['tables']}.")
