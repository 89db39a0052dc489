"""Dials one address step by step, to learn at which step it fails."""

import asyncio
import errno
import socket
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import zmq
from zmq.utils.monitor import parse_monitor_message

from peerward_agent.network.names import resolve
from peerward_agent.network.proxy import ProxyRefusal, ask_to_connect, log_in
from peerward_agent.network.sockets import Sockets, connected, watching
from peerward_protocol.addresses import split_address
from peerward_protocol.identity import CurveKeys
from peerward_protocol.values import CurveKey

PATIENCE = 6.0

Outcome = (
    Literal["reached", "unknown-name", "no-route", "refused", "timed-out", "blocked-here"]
    | Literal["closed", "silent", "other-service", "other-key", "not-let-in", "proxy-down"]
    | ProxyRefusal
)

_ZEROMQ_GREETING = b"\xff"
_FAILURES: dict[int | None, Outcome] = {
    errno.ECONNREFUSED: "refused",
    errno.ETIMEDOUT: "timed-out",
    errno.EPERM: "blocked-here",
    errno.EACCES: "blocked-here",
}
_HANDSHAKES: dict[int, Outcome] = {
    zmq.EVENT_HANDSHAKE_SUCCEEDED: "reached",
    zmq.EVENT_HANDSHAKE_FAILED_AUTH: "not-let-in",
    # A listener that cannot open the first box, which is sealed for the peer's key, hangs up.
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL: "other-key",
    zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL: "other-service",
}


@dataclass
class Probe:
    address: str
    proxy: str | None
    outcome: Outcome = "unknown-name"
    """Each step sets what it would mean to get no further."""
    source: str | None = None
    """The IP address that this machine dialled from."""
    first_message: bytes | None = None


async def probe(
    sockets: Sockets,
    address: str,
    proxy: str | None,
    keys: CurveKeys,
    server: CurveKey,
    greet: bool = False,
) -> Probe:
    """Unless it greets, the peer's daemon does not take the connection for a link."""
    found = Probe(address, proxy)
    with suppress(OSError, zmq.ZMQError):  # a time-out is one
        async with asyncio.timeout(PATIENCE):
            await _knock(found)
        if found.outcome == "reached":
            async with asyncio.timeout(PATIENCE):
                await _shake_hands(found, sockets.dialler(keys, server), greet)
    return found


async def _knock(found: Probe) -> None:
    found.outcome = "proxy-down" if found.proxy else "unknown-name"
    host, port = split_address(await resolve(found.proxy or found.address))
    found.outcome = "proxy-down" if found.proxy else "timed-out"
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.socket(family, socket.SOCK_DGRAM) as unsent:  # it only asks the routing table
            unsent.connect((host, port))
            found.source = unsent.getsockname()[0]
        reader, writer = await asyncio.open_connection(host, port)
    except OSError as error:
        found.outcome = "proxy-down" if found.proxy else _FAILURES.get(error.errno, "no-route")
        return
    try:
        if found.proxy and not await _pass_proxy(found, reader, writer):
            return
        found.outcome = "silent"
        first = b""
        with suppress(ConnectionError):
            first = await reader.read(1)
        found.outcome = (
            "reached" if first == _ZEROMQ_GREETING else "other-service" if first else "closed"
        )
    finally:
        writer.close()


async def _pass_proxy(
    found: Probe, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> bool:
    found.outcome = "not-a-proxy"
    refusal = await log_in(reader, writer)
    if not refusal:
        found.outcome = "proxy-cannot-reach"
        refusal = await ask_to_connect(reader, writer, found.address)
    found.outcome = refusal or "silent"
    return not refusal


async def _shake_hands(found: Probe, dialler: zmq.asyncio.Socket, greet: bool) -> None:
    found.outcome = "silent"
    with watching(dialler, sum(_HANDSHAKES)) as monitor:
        async with connected(dialler, found.address, found.proxy):
            event = parse_monitor_message(await monitor.recv_multipart())["event"]
            found.outcome = _HANDSHAKES[event]
            if greet and found.outcome == "reached":
                await dialler.send(b"")
                while not found.first_message:
                    found.first_message = await dialler.recv()
