"""`peerward study`: propose a study, and decide on one."""

import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from peerward_agent.cli import governance
from peerward_agent.cli.asking import ask, ask_showing_progress
from peerward_agent.cli.data import Columns, Images, Labels, Pacs, data_source, print_findings
from peerward_agent.cli.options import Home, Json, StudyFile, StudyName, Yes, confirm
from peerward_agent.cli.output import note, print_json, print_result
from peerward_agent.cli.peers import split_names
from peerward_agent.cli.study_text import (
    plan_in_words,
    print_decision,
    print_history,
    print_studies,
)
from peerward_protocol.errors import InputError

if TYPE_CHECKING:
    from peerward_agent.imaging.source import DataSource
    from peerward_protocol.records import Terms

app = typer.Typer(help="Propose, approve and follow studies.", no_args_is_help=True)

LAST_ROUNDS = 20

Data = Annotated[
    Path | None,
    typer.Option("--data", metavar="DATA", help="A label table, or a folder of class folders."),
]
NoData = Annotated[
    bool, typer.Option("--no-data", help="Only pass updates on, for sites that cannot listen.")
]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who approves, for the record.")]
Ethics = Annotated[str | None, typer.Option(metavar="REF", help="The ethics board's reference.")]
Until = Annotated[
    datetime | None,
    typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="The last day to send on."),
]


@app.command()
def new(
    recipe: Annotated[
        str | None, typer.Option(metavar="NAME", help="Settings to start from, such as `private`.")
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Print a commented study file."""
    from peerward_agent.study_file import example_study_file

    text = example_study_file(recipe)
    print_result(as_json, {"text": text}, text)


@app.command()
def propose(
    context: typer.Context,
    file: StudyFile,
    data: Data = None,
    no_data: NoData = False,
    sites: Annotated[
        str, typer.Option(metavar="NAME,NAME", help="Who takes part. The whole roster if left out.")
    ] = "",
    test_sites: Annotated[
        str, typer.Option(metavar="NAME,NAME", help="Sites whose patients only test the result.")
    ] = "",
    images: Images = None,
    pacs: Pacs = None,
    columns: Columns = None,
    labels: Labels = None,
    by: By = None,
    ethics: Ethics = None,
    until: Until = None,
    yes: Yes = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Propose a study, and approve it for this site."""
    from peerward_agent.control.requests import Propose, Rehearse
    from peerward_agent.study_file import read_study_file

    terms = terms_of(by, ethics, until)
    draft = Rehearse(
        settings=read_study_file(file),
        source=_source(data, no_data, images, columns, labels, pacs, home),
        sites=split_names(sites),
        test_sites=split_names(test_sites),
    )
    if asks := sys.stdin.isatty() and not context.obj:
        _explain(ask_showing_progress(home, draft))
        confirm(context, "Propose it?")
    request = Propose(**{key: value for key, value in draft if key != "kind"}, terms=terms)
    reply = ask_showing_progress(home, request)
    if not asks:
        _explain(reply)
    print_decision(reply["study"], "Proposed", as_json)


@app.command()
def approve(
    context: typer.Context,
    study: StudyName,
    data: Data = None,
    no_data: NoData = False,
    test_only: Annotated[
        bool, typer.Option("--test-only", help="Train on none of DATA, and test the result on it.")
    ] = False,
    images: Images = None,
    pacs: Pacs = None,
    columns: Columns = None,
    labels: Labels = None,
    by: By = None,
    ethics: Ethics = None,
    until: Until = None,
    yes: Yes = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """See a study's plan and what would leave this site, and agree to it."""
    from peerward_agent.control.requests import Approve, Review

    source = _source(data, no_data, images, columns, labels, pacs, home)
    terms = terms_of(by, ethics, until)
    if test_only and no_data:
        raise InputError("--test-only needs --data DATA to test on.")
    if asks := not context.obj:
        reply = ask_showing_progress(home, Review(study=study, source=source, test_only=test_only))
        _explain(reply)
        confirm(context, "Take part in this study?")
        study = reply["study"]["id"]
    request = Approve(study=study, source=source, test_only=test_only, terms=terms)
    reply = ask_showing_progress(home, request)
    if not asks:
        _explain(reply)
    print_decision(reply["study"], "Approved", as_json)


@app.command()
def decline(study: StudyName, home: Home = None, as_json: Json = False) -> None:
    """Stay out of a study, so that the others can start without this site."""
    from peerward_agent.control.requests import Decline

    declined = ask(home, Decline(study=study))
    print_result(as_json, declined, f"Declined {declined['name']}.")


for command in (
    governance.pause,
    governance.resume,
    governance.leave,
    governance.amend,
    governance.purge,
):
    app.command()(command)


@app.command("list")
def list_studies(home: Home = None, as_json: Json = False) -> None:
    """List the studies that have been proposed."""
    from peerward_agent.control.requests import Status

    (print_json if as_json else print_studies)(ask(home, Status())["studies"])


@app.command()
def show(
    study: StudyName,
    every_round: Annotated[
        bool, typer.Option("--all", help=f"Every round, and not only the last {LAST_ROUNDS}.")
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show a study's plan, its sites and its rounds so far."""
    from peerward_agent.control.requests import Show

    shown = ask(home, Show(study=study, last=None if every_round or as_json else LAST_ROUNDS))
    if as_json:
        print_json(shown)
        return
    print(plan_in_words(shown), end="\n\n")
    print_studies([shown])
    if shown["history"]:
        print()
        print_history(shown["history"])
    if not every_round and shown["rounds_done"] - LAST_ROUNDS >= shown["first_round"]:
        print("Add --all for the earlier rounds.")


def _source(
    data: Path | None,
    no_data: bool,
    images: Images,
    columns: Columns,
    labels: Labels,
    pacs: Pacs,
    home: Home,
) -> "DataSource | None":
    if (data is None) != no_data or (no_data and (images or pacs or columns or labels)):
        raise InputError("Give either --data DATA, or --no-data for a site that has none.")
    return data_source(data, images, columns, labels, pacs, home) if data else None


def terms_of(by: str | None, ethics: str | None, until: datetime | None) -> "Terms":
    from pydantic import ValidationError

    from peerward_protocol.records import Terms

    if until and not datetime.now() - timedelta(days=1) < until < datetime(3000, 1, 1):
        raise InputError(f"--until {until:%Y-%m-%d} is not a day to come.")
    try:
        end = int((until + timedelta(days=1)).timestamp()) if until else None
        return Terms(by=by, ethics=ethics, until=end)
    except ValidationError as error:
        raise InputError("--by and --ethics take 1 to 64 printable characters.") from error


def _explain(reply: dict[str, Any]) -> None:
    from peerward_agent.imaging.source import Findings

    note(f"\n{plan_in_words(reply['study'])}\n")
    if reply["findings"]:
        note("This site's data:")
        print_findings(Findings.model_validate(reply["findings"]), stderr=True)
    else:
        note("This site gives no data. It keeps the others' updates and models, to pass them on.")
    note("")
