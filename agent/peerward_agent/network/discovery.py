"""Zeroconf, which only suggests where to dial.

A site is announced under a hash of its key, and says nothing of its name or its studies.
"""

import asyncio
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
    """Announce this site where it listens, and keep `found` filled in for the missing peers."""
    host, port = split_address(listen or "0.0.0.0:0")

    async def look_up(key: CurveKey) -> None:
        info = AsyncServiceInfo(SERVICE, f"{_tag(key)}.{SERVICE}")
        if await info.async_request(zeroconf.zeroconf, 1000 * ASK_EVERY) and info.port:
            hosts = info.parsed_addresses()[:MAX_ADDRESSES]
            found[key] = [join_address(host, info.port) for host in hosts]

    interfaces = InterfaceChoice.All if host in EVERYWHERE else [host]
    async with AsyncZeroconf(interfaces=interfaces) as zeroconf:
        if listen:
            service = AsyncServiceInfo(
                SERVICE,
                f"{_tag(own)}.{SERVICE}",
                port=port,
                server=f"{_tag(own)}.local.",
                parsed_addresses=hosts_of(listen),
            )
            # Nobody else has this name, so there is no need to probe for it.
            await zeroconf.async_register_service(service, cooperating_responders=True)
        while True:
            await asyncio.gather(asyncio.sleep(ASK_EVERY), *map(look_up, missing()))


def _tag(key: CurveKey) -> str:
    return digest(f"peerward discovery {key}".encode())[:20]
