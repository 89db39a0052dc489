"""SOCKS5, through a relay on loopback.

ZeroMQ has a client of its own, but libzmq 4.3.5 aborts the process when a socket is closed after
a proxy has refused it, and never says why the proxy did.
"""

import asyncio
import ipaddress
import os
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Literal

from peerward_agent.network.names import resolve
from peerward_protocol.addresses import join_address, split_address
from peerward_protocol.errors import InputError

USER, PASSWORD = "PEERWARD_PROXY_USER", "PEERWARD_PROXY_PASSWORD"

ProxyRefusal = Literal["not-a-proxy", "proxy-login", "proxy-forbids", "proxy-cannot-reach"]

_NO_LOGIN, _LOGIN = b"\x00", b"\x02"
_IPV4, _NAME, _IPV6 = 1, 3, 4
_FORBIDDEN = 2


@asynccontextmanager
async def relay(proxy: str, address: str) -> AsyncIterator[str]:
    """A loopback address that leads to this one through the proxy, for one connection at a time."""
    _credentials()  # so that a fault in them is raised to the caller
    with socket.create_server(("127.0.0.1", 0)) as door:
        door.setblocking(False)
        serving = asyncio.create_task(_serve(door, proxy, address))
        try:
            yield join_address(*door.getsockname())
        finally:
            serving.cancel()
            await asyncio.wait([serving])


async def _serve(door: socket.socket, proxy: str, address: str) -> None:
    while True:
        caller, _ = await asyncio.get_running_loop().sock_accept(door)
        from_caller, to_caller = await asyncio.open_connection(sock=caller)
        with closing(to_caller), suppress(OSError):
            reader, writer = await asyncio.open_connection(*split_address(await resolve(proxy)))
            try:
                if not (
                    await log_in(reader, writer) or await ask_to_connect(reader, writer, address)
                ):
                    await asyncio.gather(_pump(from_caller, writer), _pump(reader, to_caller))
            finally:
                writer.transport.abort()


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """Closing the far end also ends the pump that runs the other way."""
    with closing(writer), suppress(OSError):
        while data := await reader.read(1 << 18):
            writer.write(data)
            await writer.drain()


def _credentials() -> tuple[bytes, bytes] | None:
    """From the environment, since other users can read a command line."""
    user, password = (os.fsencode(os.environ.get(name, "")) for name in (USER, PASSWORD))
    if max(len(user), len(password)) > 255:
        raise InputError(f"{USER} and {PASSWORD} may each have 255 characters at most.")
    return (user, password) if user else None


async def log_in(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> ProxyRefusal | None:
    login = _credentials()
    methods = _NO_LOGIN + (_LOGIN if login else b"")
    writer.write(b"\x05" + _counted(methods))
    chosen = await reader.read(2)
    if chosen[:1] != b"\x05":
        return "not-a-proxy"
    if login and chosen[1:] == _LOGIN:
        writer.write(b"\x01" + b"".join(map(_counted, login)))
        return None if (await reader.read(2))[1:] == b"\x00" else "proxy-login"
    return None if chosen[1:] == _NO_LOGIN else "proxy-login"


async def ask_to_connect(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, address: str
) -> ProxyRefusal | None:
    writer.write(b"\x05\x01\x00" + _destination(address))
    try:
        _, reply, _, kind = await reader.readexactly(4)
        if reply:
            return "proxy-forbids" if reply == _FORBIDDEN else "proxy-cannot-reach"
        size = {_IPV4: 4, _IPV6: 16}.get(kind) or (await reader.readexactly(1))[0]
        await reader.readexactly(size + 2)
    except asyncio.IncompleteReadError:
        return "proxy-forbids"
    return None


def _destination(address: str) -> bytes:
    host, port = split_address(address)
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return bytes([_NAME]) + _counted(host.encode()) + port.to_bytes(2)
    return bytes([_IPV4 if ip.version == 4 else _IPV6]) + ip.packed + port.to_bytes(2)


def _counted(data: bytes) -> bytes:
    return bytes([len(data)]) + data
