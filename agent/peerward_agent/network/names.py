"""Host names, looked up here because ZeroMQ would hold up every link while DNS is slow."""

import asyncio
import ipaddress
import random
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress

from peerward_protocol.addresses import join_address, split_address

_under_way: dict[str, Future[list[str]]] = {}


async def resolve(address: str) -> str:
    """IP:PORT, or `socket.gaierror`. Each call may give another of the host's addresses."""
    host, port = split_address(address)
    with suppress(ValueError):
        return join_address(str(ipaddress.ip_address(host)), port)
    if host not in _under_way or _under_way[host].done():
        lookup = _under_way[host] = Future()
        lookup.set_running_or_notify_cancel()  # a caller that gives up must not cancel the others
        # Not asyncio's pool: it also hashes blobs, and the program's exit waits for it.
        threading.Thread(target=_look_up, args=(host, lookup), daemon=True).start()
    found = await asyncio.wrap_future(_under_way[host])
    return join_address(random.choice([ip for ip in found if ":" not in ip] or found), port)


def _look_up(host: str, lookup: Future[list[str]]) -> None:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        lookup.set_result([str(entry[4][0]).partition("%")[0] for entry in found])
    except (OSError, UnicodeError) as error:
        lookup.set_exception(socket.gaierror(str(error)))
