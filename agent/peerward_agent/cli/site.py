"""Making a site, getting it onto a roster, and running it."""

import logging
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import typer

from peerward_agent.cli.asking import ask, with_site
from peerward_agent.cli.founding import create_site, join_consortium
from peerward_agent.cli.options import Home, Json, NoDiscovery, Threads
from peerward_agent.cli.output import note, print_json, print_result
from peerward_agent.cli.peers import print_peers
from peerward_agent.cli.reach import (
    Advertise,
    Bandwidth,
    Listen,
    NoListen,
    Proxy,
    reach_changes,
)
from peerward_agent.cli.study_text import print_studies
from peerward_agent.places import home_folder
from peerward_agent.startup import limit_threads, processes, reuse_freed_memory
from peerward_protocol.errors import PeerwardError

SiteName = Annotated[str, typer.Option("--name", metavar="NAME", help="What peers call this site.")]


def init(
    name: SiteName,
    listen: Listen = None,
    no_listen: NoListen = False,
    advertise: Advertise = None,
    proxy: Proxy = None,
    bandwidth: Bandwidth = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Make the first site of a consortium."""
    from peerward_agent.control.requests import Status

    folder = home_folder(home)
    create_site(folder, name, reach_changes(listen, no_listen, advertise, proxy, bandwidth))
    made = ask(folder, Status())
    where = f"will listen on {made['listen']}" if made["listen"] else "will only dial out"
    text = (
        f"Made the site {made['name']} in {folder}. It {where}.\n"
        "Next: start `peerward run`, and make a code for each other site with `peerward invite`."
    )
    print_result(as_json, made, text)


def invite(
    hours: Annotated[
        float, typer.Option(min=0.0001, max=24 * 365, help="How long the code may be used.")
    ] = 72,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Print a code with which one other site can join."""
    from peerward_agent.control.requests import Invite

    made = ask(home, Invite(hours=hours))
    print_result(as_json, made, made["code"])
    expires = datetime.fromisoformat(made["expires"]).astimezone()
    note(
        f"Whoever has this code can join, once, until {expires:%Y-%m-%d %H:%M}: send it privately."
        f" They must be able to reach {' or '.join(made['addresses'])}"
        + ("." if made["running"] else ", so start `peerward run` here first.")
    )


def join(
    code: Annotated[str, typer.Argument(metavar="CODE", help="From `peerward invite`.")],
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="What peers call this site.")
    ] = None,
    listen: Listen = None,
    no_listen: NoListen = False,
    advertise: Advertise = None,
    proxy: Proxy = None,
    bandwidth: Bandwidth = None,
    via: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="Reach the inviting site here, such as at a local tunnel."
        ),
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Join a consortium by invitation. Makes the site, if there is none."""
    reach = reach_changes(listen, no_listen, advertise, proxy, bandwidth)
    joined = join_consortium(home_folder(home), code, name, reach, via)
    text = f"{joined['name']} has joined {', '.join(joined['peers'])}. Next: start `peerward run`."
    print_result(as_json, joined, text)


def run(
    listen: Listen = None,
    no_listen: NoListen = False,
    advertise: Advertise = None,
    proxy: Proxy = None,
    bandwidth: Bandwidth = None,
    no_discovery: NoDiscovery = False,
    until_done: Annotated[
        str | None, typer.Option(metavar="STUDY", help="Exit when this study is done.")
    ] = None,
    threads: Threads = None,
    exit_with_stdin: Annotated[bool, typer.Option("--exit-with-stdin", hidden=True)] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Log only to the site's files.")] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Run the site's daemon, until Ctrl-C. Addresses, proxy and bandwidth are remembered."""
    from peerward_agent.control.client import call
    from peerward_agent.control.requests import Status
    from peerward_agent.daemon.lifetime import as_site
    from peerward_agent.daemon.serve import RunOptions, serve

    reach = reach_changes(listen, no_listen, advertise, proxy, bandwidth)
    options = RunOptions(reach, not no_discovery, until_done, exit_with_stdin)

    def be_the_daemon(folder: Path) -> dict[str, Any]:
        reuse_freed_memory(in_every_thread=True)
        return as_site(folder, lambda agent: serve(agent, options), threads)

    def refuse(folder: Path) -> dict[str, Any]:
        raise PeerwardError(f"{call(folder, Status())['name']} is running already, in {folder}.")

    if not quiet:
        logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("peerward").setLevel(logging.INFO)
    if processes().rank:
        _assist(threads)
        return
    last = with_site(home, be_the_daemon, refuse)
    if processes().size > 1:
        from peerward_agent.jobs.torchrun import dismiss

        dismiss()
    if as_json:
        print_json(last)


def _assist(threads: int | None) -> None:
    limit_threads(threads)
    from peerward_agent.jobs.torchrun import assist
    from peerward_agent.jobs.train import take_part

    assist(take_part)


def status(home: Home = None, as_json: Json = False) -> None:
    """Show the site's peers and studies."""
    from peerward_agent.control.requests import Status

    site = ask(home, Status())
    if as_json:
        print_json(site)
        return
    where = f"listening on {site['listen']}" if site["listen"] else "dialling out only"
    state = f"running, {where}" if site["running"] else "not running: start `peerward run`"
    print(f"{site['name']} is {state}. Its key is {site['id'][:12]}.\n")
    print_peers(site["peers"])
    print()
    print_studies(site["studies"])
