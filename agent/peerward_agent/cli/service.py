"""`peerward service`: the daemon under systemd."""

import typer

from peerward_agent.cli.asking import with_site
from peerward_agent.cli.options import Home, Json, NoDiscovery, Threads
from peerward_agent.cli.output import print_result
from peerward_agent.places import home_folder
from peerward_protocol.errors import PeerwardError

app = typer.Typer(help="Keep the daemon running, with systemd.", no_args_is_help=True)


@app.command()
def install(
    no_discovery: NoDiscovery = False,
    threads: Threads = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Run the site under your own account, from now on and after each boot."""
    from peerward_agent.control.client import call_patiently
    from peerward_agent.control.requests import Status
    from peerward_agent.upkeep import service

    folder = home_folder(home)
    running = with_site(folder, lambda _: False, lambda _: True)
    by_hand = running and not service.unit_file(folder).exists()
    options = ["--no-discovery"] * no_discovery + (["--threads", str(threads)] if threads else [])
    unit = service.install_service(folder, options)
    for_administrator = service.outlive_logout()
    try:
        name = call_patiently(folder, Status())["name"]
    except PeerwardError as error:
        raise PeerwardError(
            f"The service is installed, but the site has not started. `journalctl --user -u"
            f" {unit.stem}` says why."
        ) from error
    state = "was running already: once you stop it, it runs" if by_hand else "runs"
    lines = [f"{name} {state} as the service {unit.stem}, from {unit}."]
    if for_administrator:
        lines.append(f"It stops when you log out, until someone gives: {for_administrator}")
    print_result(as_json, {"unit": str(unit), "from_boot": not for_administrator}, "\n".join(lines))


@app.command()
def remove(home: Home = None, as_json: Json = False) -> None:
    """Stop the service and remove it. The site stays."""
    from peerward_agent.upkeep.service import remove_service

    unit = remove_service(home_folder(home))
    print_result(as_json, {"unit": str(unit)}, f"Stopped and removed the service {unit.stem}.")
