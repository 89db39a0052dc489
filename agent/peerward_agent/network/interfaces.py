"""This machine's own addresses."""

import errno
import ipaddress
import random
import socket
from collections.abc import Iterator

from peerward_protocol.addresses import MAX_ADDRESSES, join_address, split_address
from peerward_protocol.errors import InputError

EVERYWHERE = ("0.0.0.0", "::")
# Below the ports that systems hand to outgoing connections, so it is still free tomorrow.
_PORTS = range(24000, 25000)
_OBSTACLES: dict[int | None, str] = {
    errno.EADDRINUSE: "another program has that port",
    errno.EACCES: "this user may not use that port",
}


def settle(listen: str) -> str:
    """The address with its host resolved and, for port 0, a free port chosen."""
    host, port = split_address(listen)
    try:
        host = str(socket.getaddrinfo(host, None, _family(host))[0][4][0])
    except (socket.gaierror, UnicodeError) as error:
        raise InputError(f"Cannot listen on {listen}: the host's name is unknown.") from error
    address = join_address(host, port) if port else next(free_addresses(host), None)
    if address is None:
        raise InputError(f"Cannot listen on {host}: it is not an address of this machine.")
    return address


def free_addresses(host: str) -> Iterator[str]:
    for port in random.sample(_PORTS, len(_PORTS)):
        with socket.socket(_family(host)) as probe:
            try:
                probe.bind((host, port))
            except OSError:
                continue
        yield join_address(host, port)


def obstacle_to_listening(listen: str, listening: bool) -> str | None:
    """A site that is listening holds the port itself, but the address may have gone."""
    host, port = split_address(listen)
    try:
        socket.create_server((host, 0 if listening else port), family=_family(host)).close()
    except OSError as error:
        return _OBSTACLES.get(error.errno, "this machine does not have that address")
    return None


def hosts_of(listen: str) -> list[str]:
    """The IP addresses at which a socket bound to `listen` can be reached."""
    host, _ = split_address(listen)
    if host not in EVERYWHERE:
        return [host]
    import psutil

    families = [socket.AF_INET] if host == "0.0.0.0" else [socket.AF_INET, socket.AF_INET6]
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    found = [
        ipaddress.ip_address(address.address)
        for name, addresses in psutil.net_if_addrs().items()
        for address in addresses
        if name in up and address.family in families
    ]
    usable = [str(ip) for ip in found if not (ip.is_loopback or ip.is_link_local)]
    return usable[:MAX_ADDRESSES] or ["127.0.0.1"]


def addresses_of(listen: str) -> tuple[str, ...]:
    return tuple(join_address(host, split_address(listen)[1]) for host in hosts_of(listen))


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET
