"""`peerward pacs`: the hospital's image archives."""

import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer

from peerward_agent.cli import pacs_model
from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import note, print_json, print_result, print_table, progress_bars
from peerward_protocol.errors import InputError, PeerwardError

app = typer.Typer(no_args_is_help=True, help="Read from a PACS, and send results back.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="What you call this PACS.")]


@app.command()
def add(
    name: Name,
    url: Annotated[
        str,
        typer.Argument(
            metavar="URL", help="dicom://AE_TITLE@HOST:PORT (dicoms:// with TLS), or DICOMweb's."
        ),
    ],
    ae_title: Annotated[
        str, typer.Option(metavar="TITLE", help="What the PACS calls this machine.")
    ] = "PEERWARD",
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Retrieve by C-MOVE to here, and not by C-GET."),
    ] = None,
    sender: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="Another machine of the PACS that delivers C-MOVEs."),
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Its password is asked for, or read from standard input."
        ),
    ] = None,
    token: Annotated[
        bool, typer.Option("--token", help="Use a bearer token, given as a password is.")
    ] = False,
    unencrypted: Annotated[
        bool, typer.Option("--unencrypted", help="Send the password or token even without TLS.")
    ] = False,
    ca: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Trust this authority, not the system's.")
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="This machine's certificate, for TLS.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="That certificate's key.")
    ] = None,
    connections: Annotated[int, typer.Option(metavar="N", help="How many at once.")] = 2,
    rate: Annotated[
        float | None, typer.Option(metavar="N", help="The most requests a minute.")
    ] = None,
    hours: Annotated[
        str | None, typer.Option(metavar="FROM-TO", help="Work only then, such as 19:00-06:30.")
    ] = None,
    patience: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to wait for it after a fault.")
    ] = 600,
    replace: Annotated[bool, typer.Option("--replace", help="Change one of this name.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Tell this site how to reach a PACS."""
    from peerward_agent.imaging.pacs.archive import Archive, add_archive

    if user and token:
        raise InputError("Give either --user or --token.")
    files = {"ca": ca, "certificate": certificate, "key": key}
    archive = Archive.checked(
        name=name,
        url=url,
        ae_title=ae_title,
        listen=listen,
        senders=sender or (),
        user=user,
        secret=_secret("Token" if token else "Password") if user or token else None,
        unencrypted=unencrypted,
        connections=connections,
        rate=rate,
        hours=hours,
        patience=patience,
        **{option: path and path.absolute() for option, path in files.items()},
    )
    add_archive(home, archive, replace=replace)
    print_result(as_json, archive.shown(), f"Added {name}. Try it: peerward pacs test {name}")


@app.command("list")
def list_all(home: Home = None, as_json: Json = False) -> None:
    """List the archives that this site knows."""
    from peerward_agent.imaging.pacs.archive import list_archives

    archives = list_archives(home)
    if as_json:
        print_json([archive.shown() for archive in archives])
    elif not archives:
        note("There is no PACS here. Add one with `peerward pacs add NAME URL`.")
    else:
        rows = (
            (
                a.name,
                a.url,
                a.retrieval,
                a.connections,
                f"{a.rate or 0:g}/min" if a.rate else "any",
                a.hours or "any",
            )
            for a in archives
        )
        print_table(("Name", "Address", "By", "Connections", "Rate", "Hours"), rows)


@app.command("test")
def try_out(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="May be left out if there is only one.")
    ] = None,
    accession: Annotated[
        str | None,
        typer.Option(metavar="NUMBER", help="Also retrieve this exam, and keep nothing."),
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Connect to a PACS and query it, and say what stands in the way."""
    from peerward_agent.imaging.pacs.archive import archive_file
    from peerward_agent.jobs.pacs_trial import try_pacs

    with progress_bars() as progress:
        steps = try_pacs(archive_file(home, name), progress, accession)
    if as_json:
        print_json({"ok": steps[-1].ok, "steps": [step._asdict() for step in steps]})
    else:
        for step in steps:
            print(f"{step.name:<10}{step.detail if step.ok else 'Failed.'}", flush=True)
    if not steps[-1].ok:
        raise PeerwardError(steps[-1].detail)


@app.command()
def remove(name: Name, home: Home = None, as_json: Json = False) -> None:
    """Forget a PACS and its password. What was retrieved from it stays in the cache."""
    from peerward_agent.imaging.pacs.archive import remove_archive

    remove_archive(home, name)
    print_result(as_json, {"removed": name}, f"Removed {name}.")


app.command()(pacs_model.search)
app.command()(pacs_model.send)


def _secret(what: str) -> str:
    secret = getpass.getpass(f"{what}: ") if sys.stdin.isatty() else sys.stdin.readline()
    if not secret.strip():
        raise InputError(f"No {what.lower()} was given. Type it, or put it on standard input.")
    return secret.rstrip("\r\n")
