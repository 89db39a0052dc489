"""`peerward peers`: the other sites on the roster."""

from typing import Annotated, Any

import typer

from peerward_agent.cli.asking import ask
from peerward_agent.cli.options import Home, Json, Yes, confirm
from peerward_agent.cli.output import print_json, print_result, print_table

app = typer.Typer(help="List, reach and remove the other sites.", no_args_is_help=True)


@app.command("list")
def list_peers(home: Home = None, as_json: Json = False) -> None:
    """List the other sites on the roster."""
    from peerward_agent.control.requests import Status

    (print_json if as_json else print_peers)(ask(home, Status())["peers"])


@app.command()
def add_address(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    address: Annotated[str, typer.Argument(metavar="HOST:PORT")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Also try this address for a peer."""
    from peerward_agent.control.requests import AddAddress
    from peerward_protocol.addresses import split_address

    split_address(address)
    ask(home, AddAddress(peer=name, address=address))
    print_result(as_json, {"name": name, "address": address}, f"Will try {address} for {name}.")


@app.command()
def remove(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    yes: Yes = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Refuse a peer from now on, and stop the studies that it is in."""
    from peerward_agent.control.requests import RemovePeer

    confirm(context, f"Refuse {name} for good?")
    reply = ask(home, RemovePeer(peer=name))
    studies = (f"{study}: {outcome}" for study, outcome in reply["studies"].items())
    print_result(as_json, reply, "\n".join([f"Removed {reply['removed']}.", *studies]))


def print_peers(peers: list[dict[str, Any]]) -> None:
    if not peers:
        print("No peers yet. `peerward invite` makes a code for one.")
        return
    rows = (
        (
            p["name"],
            "yes" if p["online"] else "no",
            p["id"][:12],
            ", ".join(p["addresses"]) or "none",
        )
        for p in peers
    )
    print_table(("Peer", "Online", "Key", "Addresses"), rows)
    for peer in peers:
        if peer["complaint"]:
            print(f"Dropped something from {peer['name']}: {peer['complaint']}.")


def split_names(text: str) -> tuple[str, ...]:
    return tuple(name for name in text.split(",") if name.strip())
