"""The `peerward` command. Each command imports what it needs when it runs, for a quick start."""

import io
import re
import signal
import sys
from typing import Annotated

import typer

from peerward_agent.cli import (
    audit,
    backup,
    data,
    demo,
    doctor,
    evaluate,
    exclude,
    gui,
    menu,
    models,
    pacs,
    peers,
    privacy,
    report,
    service,
    simulate,
    site,
    study,
    support,
)
from peerward_agent.cli.options import Home, Json, Yes
from peerward_agent.cli.output import note
from peerward_agent.files import describe
from peerward_agent.startup import collect_garbage_seldom
from peerward_protocol.errors import PeerwardError

app = typer.Typer(
    name="peerward",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    *(demo.demo, simulate.simulate, gui.gui),
    *(site.init, site.invite, site.join, site.run, site.status, doctor.doctor),
    *(models.export, models.predict, evaluate.evaluate, report.report),
    *(backup.backup, backup.restore, support.support),
):
    app.command()(command)
data.app.command()(exclude.exclude)
_GROUPS = study, peers, data, pacs, privacy, audit, service, menu
for group in _GROUPS:
    app.add_typer(group.app, name=group.__name__.rpartition(".")[2])
for listing in app, *(group.app for group in _GROUPS):
    for entry in listing.registered_commands:
        # A list of commands would otherwise break off in mid-sentence, at the line's end.
        entry.short_help = re.split(r"(?<=\.)\s", entry.callback.__doc__ or "")[0]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"peerward {version('peerward')}")
        raise typer.Exit


@app.callback()
def overview(
    home: Home = None,
    as_json: Json = False,
    yes: Yes = False,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Hospitals train one chest-imaging model together, with no server.

    Research software, not a medical device. Start with `peerward demo`.

    \b
    If you were invited:     join, run, study approve
    To start a consortium:   init, run, invite, study new, study propose
    Then:                    status, report
    """


def main() -> None:
    collect_garbage_seldom()
    words, yes = _with_shared_options_last(sys.argv[1:])
    for stream in sys.stdout, sys.stderr:
        # Into a file or a pipe, Windows would write a code page that lacks most names' letters.
        if sys.platform == "win32" and isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    # So that scratch folders, which hold images, are deleted.
    for name in "SIGTERM", "SIGHUP", "SIGBREAK":
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), signal.default_int_handler)
    try:
        app(words, prog_name="peerward", obj=yes)
    except PeerwardError as error:
        note(str(error))
        sys.exit(error.exit_status)
    except OSError as error:
        note(describe(error))
        sys.exit(1)


def _with_shared_options_last(words: list[str]) -> tuple[list[str], bool]:
    """They may stand anywhere. `--yes` is taken out, since few commands have a question."""
    end = words.index("--") if "--" in words else len(words)
    own: list[str] = []
    shared: list[str] = []
    for before, word in zip(["", *words], words[:end], strict=False):
        is_shared = before == "--home" or word.partition("=")[0] in ("--home", "--json")
        (shared if is_shared else own).append(word)
    rest = [word for word in own if word not in ("--yes", "-y")]
    return rest + shared + words[end:], len(rest) < len(own)
