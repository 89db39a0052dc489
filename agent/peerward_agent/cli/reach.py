"""The options of `init`, `join` and `run` that say how a site listens and dials."""

import math
from contextlib import suppress
from typing import Annotated, Any

import typer

from peerward_protocol.errors import InputError

Listen = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help="Where peers connect. A new site takes a free port on every interface.",
    ),
]
NoListen = Annotated[bool, typer.Option("--no-listen", help="Only dial out.")]
Advertise = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST:PORT", help="What peers should dial, if NAT makes it differ."),
]
Proxy = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help="Dial through this SOCKS5 proxy, or `none`. Its login is read from"
        " PEERWARD_PROXY_USER and PEERWARD_PROXY_PASSWORD.",
    ),
]
Bandwidth = Annotated[
    str | None,
    typer.Option(metavar="MBIT", help="The most Mbit/s that models may take each way, or `none`."),
]


def reach_changes(
    listen: str | None,
    no_listen: bool,
    advertise: list[str] | None,
    proxy: str | None,
    bandwidth: str | None,
) -> dict[str, Any]:
    """What the options change in the site's configuration."""
    from peerward_agent.network.interfaces import settle
    from peerward_protocol.addresses import MAX_ADDRESSES

    if no_listen and (listen or advertise):
        raise InputError("A site with --no-listen has no address to listen on or to advertise.")
    if len(advertise or ()) > MAX_ADDRESSES:
        raise InputError(f"A site may advertise {MAX_ADDRESSES} addresses at most.")
    changes: dict[str, Any] = {}
    if advertise or listen or no_listen:
        changes["advertise"] = [dialable(address) for address in advertise or ()]
    if listen or no_listen:
        changes["listen"] = settle(listen) if listen else None
    if proxy is not None:
        changes["proxy"] = None if proxy.lower() == "none" else _proxy(proxy)
    if bandwidth is not None:
        changes["bandwidth"] = None if bandwidth.lower() == "none" else _megabits(bandwidth)
    return changes


def dialable(address: str) -> str:
    from peerward_protocol.addresses import split_address

    if split_address(address)[1] == 0:
        raise InputError(f"{address} cannot be dialled. Give a port from 1 to 65535.")
    return address


def _proxy(text: str) -> str:
    from peerward_agent.network.proxy import PASSWORD, USER

    if "@" in text:
        raise InputError(
            f"Other users can read a command line, so put the proxy's login in {USER} and"
            f" {PASSWORD}, and write --proxy HOST:PORT."
        )
    return dialable(text.removeprefix("socks5://").removeprefix("socks5h://"))


def _megabits(text: str) -> float:
    with suppress(ValueError):
        if 0 < (rate := float(text)) < math.inf:
            return rate
    raise InputError(
        f"--bandwidth takes a number of Mbit/s above 0, such as 20, or `none`; not {text!r}."
    )
