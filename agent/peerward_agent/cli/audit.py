"""`peerward audit`: who approved what, and what left this site for whom."""

from datetime import datetime
from typing import Annotated, Any

import typer

from peerward_agent.cli.asking import ask
from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import print_json, print_result, print_table
from peerward_agent.cli.study_text import approval_in_words
from peerward_protocol.errors import PeerwardError

app = typer.Typer(help="Read and check this site's audit trail.", no_args_is_help=True)


@app.command()
def show(
    study: Annotated[
        str | None, typer.Argument(metavar="[STUDY]", help="Only this study's entries.")
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """List who approved what, and what left this site for whom."""
    from peerward_agent.control.requests import ShowAudit

    entries = ask(home, ShowAudit(study=study))
    if as_json:
        print_json(entries)
        return
    try:
        rows = [_row(entry) for entry in entries]
    except (KeyError, TypeError, ValueError) as error:
        raise PeerwardError("The audit trail is damaged. Run `peerward audit verify`.") from error
    print_table(("Entry", "Time", "Study", "What happened"), rows)


@app.command()
def verify(home: Home = None, as_json: Json = False) -> None:
    """Check that the audit trail has not been edited. Exits with 1 if it has."""
    from peerward_agent.control.requests import VerifyAudit

    found = ask(home, VerifyAudit())
    lines = found["problems"] or [f"The trail's {found['entries']:,} entries are intact."]
    if found["intact"]:
        lines += [f"{p} vouches for entries 1 to {n:,}." for p, n in found["confirmed"].items()]
        if not found["confirmed"]:
            lines.append(
                "No peer has vouched for them, so a rewrite by someone with this site's key would"
                " not show. Verify again while `peerward run` is linked to a site of a study."
            )
    print_result(as_json, found, "\n".join(lines))
    if not found["intact"]:
        raise typer.Exit(1)


def _row(entry: dict[str, Any]) -> tuple[object, ...]:
    time = datetime.fromisoformat(entry["time"]).astimezone()
    to = f", for {_names(entry['to'])}" if entry.get("to") else ""
    return (
        entry["number"],
        f"{time:%Y-%m-%d %H:%M:%S}",
        entry.get("study_name", ""),
        _deed(entry) + to,
    )


def _deed(entry: dict[str, Any]) -> str:
    site = _names([entry["site"]]) if "site" in entry else "This site"
    match event := entry["event"]:
        case "admitted" | "removed":
            return f"{site} {event} {_names([entry['peer']])}"
        case "proposed":
            return f"{site} proposed plan {entry['study'][:12]} to {_names(entry['sites'])}"
        case "approved":
            return f"{site} approved{approval_in_words(entry | entry['terms'])}"
        case "signed update":
            return (
                f"{site} signed its update of round {entry['round']}, on {entry['samples']} cases"
            )
        case "signed final":
            return f"{site} signed model {entry['model'][:12]} as the result"
        case "signed scores":
            return f"{site} signed its scores of model {entry['model'][:12]}"
        case "signed abstention":
            return f"{site} signed that it has no update in round {entry['round']}"
        case "sent" if entry["what"] == "update":
            return f"Sent the update of round {entry['round']} by {site}"
        case "sent":
            return f"Sent the {entry['what']} {entry['blob'][:12]}"
        case "excluded":
            return f"{site} excluded patients: {entry['patients']}"
    return f"{site} {event}"


def _names(sites: list[dict[str, Any]]) -> str:
    return ", ".join(site["name"] or f"key {site['id'][:12]}" for site in sites)
