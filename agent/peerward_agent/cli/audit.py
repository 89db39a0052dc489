"""`peerward audit`: who approved what, and what left this site for whom."""

from typing import Annotated

import typer

from peerward_agent.cli.asking import ask
from peerward_agent.cli.audit_text import trail_in_words, verdict_in_words
from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import print_json, print_result, print_table

app = typer.Typer(help="Read and check this site's audit trail.", no_args_is_help=True)


@app.command()
def show(
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="Only this study's entries.")
    ] = None,
    last: Annotated[
        int | None, typer.Option(min=1, max=10**9, metavar="N", help="Only the newest so many.")
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """List who approved what, and what left this site for whom."""
    from peerward_agent.control.requests import ShowAudit

    entries = ask(home, ShowAudit(study=study, last=last))
    if as_json:
        print_json(entries)
        return
    print_table(("Entry", "Time", "Study", "What happened"), trail_in_words(entries))


@app.command()
def verify(home: Home = None, as_json: Json = False) -> None:
    """Check that the audit trail has not been edited. Exits with 1 if it has."""
    from peerward_agent.control.requests import VerifyAudit

    found = ask(home, VerifyAudit())
    print_result(as_json, found, "\n".join(verdict_in_words(found)))
    if not found["intact"]:
        raise typer.Exit(1)
