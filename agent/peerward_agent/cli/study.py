"""`peerward study`: propose a study, and decide on one."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from peerward_agent.cli.asking import ask, ask_showing_progress
from peerward_agent.cli.data import Columns, Images, Labels, data_source, print_findings
from peerward_agent.cli.options import Home, Json, StudyFile, StudyName, Yes
from peerward_agent.cli.output import note, print_json, print_result
from peerward_agent.cli.study_text import plan_in_words, print_history, print_studies
from peerward_protocol.errors import InputError, PeerwardError

app = typer.Typer(help="Propose, approve and follow studies.", no_args_is_help=True)

Data = Annotated[
    Path,
    typer.Option("--data", metavar="DATA", help="A label table, or a folder of class folders."),
]


@app.command()
def new(home: Home = None, as_json: Json = False) -> None:
    """Print a commented study file."""
    from peerward_agent.study_file import example_study_file

    text = example_study_file()
    print_result(as_json, {"text": text}, text)


@app.command()
def propose(
    context: typer.Context,
    file: StudyFile,
    data: Data,
    sites: Annotated[
        str, typer.Option(metavar="NAME,NAME", help="Who takes part. The whole roster if left out.")
    ] = "",
    images: Images = None,
    columns: Columns = None,
    labels: Labels = None,
    yes: Yes = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Propose a study, and approve it for this site."""
    from peerward_agent.control.requests import Propose, Rehearse
    from peerward_agent.study_file import read_study_file

    draft = Rehearse(
        settings=read_study_file(file),
        source=data_source(data, images, columns, labels),
        sites=tuple(name for name in sites.split(",") if name.strip()),
    )
    _explain(ask_showing_progress(home, draft))
    if sys.stdin.isatty() and not (yes or context.obj or typer.confirm("Propose it?", err=True)):
        raise PeerwardError("Nothing was proposed.")
    request = Propose(settings=draft.settings, source=draft.source, sites=draft.sites)
    _print_decision(ask_showing_progress(home, request)["study"], "Proposed", as_json)


@app.command()
def approve(
    context: typer.Context,
    study: StudyName,
    data: Data,
    images: Images = None,
    columns: Columns = None,
    labels: Labels = None,
    yes: Yes = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """See a study's plan and what would leave this site, and agree to it."""
    from peerward_agent.control.requests import Approve, Review

    source = data_source(data, images, columns, labels)
    reply = ask_showing_progress(home, Review(study=study, source=source))
    _explain(reply)
    if not (yes or context.obj):
        if not sys.stdin.isatty():
            raise InputError("Nothing was approved: there is no terminal to ask at. Add --yes.")
        if not typer.confirm("Take part in this study?", err=True):
            raise PeerwardError("Nothing was approved. `peerward study decline` tells the others.")
    reply = ask_showing_progress(home, Approve(study=reply["study"]["id"], source=source))
    _print_decision(reply["study"], "Approved", as_json)


@app.command()
def decline(study: StudyName, home: Home = None, as_json: Json = False) -> None:
    """Stay out of a study, so that the others can start without this site."""
    from peerward_agent.control.requests import Decline

    declined = ask(home, Decline(study=study))
    print_result(as_json, declined, f"Declined {declined['name']}.")


@app.command("list")
def list_studies(home: Home = None, as_json: Json = False) -> None:
    """List the studies that have been proposed."""
    from peerward_agent.control.requests import Status

    (print_json if as_json else print_studies)(ask(home, Status())["studies"])


@app.command()
def show(study: StudyName, home: Home = None, as_json: Json = False) -> None:
    """Show a study's plan, its sites and its rounds so far."""
    from peerward_agent.control.requests import Show

    shown = ask(home, Show(study=study))
    if as_json:
        print_json(shown)
        return
    print(plan_in_words(shown), end="\n\n")
    print_studies([shown])
    if shown["history"]:
        print()
        print_history(shown["history"])


def _explain(reply: dict[str, Any]) -> None:
    from peerward_agent.imaging.source import Findings

    note(f"\n{plan_in_words(reply['study'])}\n\nThis site's data:")
    print_findings(Findings.model_validate(reply["findings"]), stderr=True)
    note("")


def _print_decision(study: dict[str, Any], verb: str, as_json: bool) -> None:
    undecided = [site["name"] for site in study["sites"] if site["decision"] == "undecided"]
    then = f"Still to decide: {', '.join(undecided)}." if undecided else study["detail"] or ""
    print_result(as_json, study, f"{verb} {study['name']} ({study['id'][:12]}). {then}".strip())
