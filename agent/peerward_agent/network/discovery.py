"""Zeroconf, which only suggests where to dial.

A site is announced under a hash of its key, and says nothing of its name or its studies.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable

from zeroconf import InterfaceChoice
from zeroconf.asyncio import AsyncServiceInfo, AsyncZeroconf

from peerward_agent.network.interfaces import EVERYWHERE, hosts_of
from peerward_protocol.addresses import MAX_ADDRESSES, join_address, split_address
from peerward_protocol.values import CurveKey, digest

SERVICE = "_peerward._tcp.local."
ASK_EVERY = 5.0


async def discover(
    own: CurveKey,
    listen: str | None,
    missing: Callable[[], Iterable[CurveKey]],
    found: dict[CurveKey, list[str]],
) -> None:
    """Announce this site, and keep `found` filled in for the missing peers.

    It returns when the machine's addresses change, since zeroconf is bound to the old ones.
    """
    where = listen or "0.0.0.0:0"
    (host, port), own_hosts = split_address(where), hosts_of(where)

    async def look_up(key: CurveKey) -> None:
        info = AsyncServiceInfo(SERVICE, f"{_tag(key)}.{SERVICE}")
        if await info.async_request(zeroconf.zeroconf, 1000 * ASK_EVERY) and info.port:
            hosts = info.parsed_addresses()[:MAX_ADDRESSES]
            found[key] = [join_address(host, info.port) for host in hosts]

    logging.getLogger("zeroconf").disabled = True  # it logs a traceback when an address goes
    interfaces = InterfaceChoice.All if host in EVERYWHERE else [host]
    async with AsyncZeroconf(interfaces=interfaces) as zeroconf:
        if listen:
            service = AsyncServiceInfo(
                SERVICE,
                f"{_tag(own)}.{SERVICE}",
                port=port,
                server=f"{_tag(own)}.local.",
                parsed_addresses=own_hosts,
            )
            # Nobody else has this name, so there is no need to probe for it.
            await zeroconf.async_register_service(service, cooperating_responders=True)
        while hosts_of(where) == own_hosts:
            await asyncio.gather(asyncio.sleep(ASK_EVERY), *map(look_up, missing()))


def _tag(key: CurveKey) -> str:
    return digest(f"peerward discovery {key}".encode())[:20]
