"""Which peers cannot be reached, and why."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.local_checks import troubles_here
from peerward_agent.daemon.membership import addresses_of_peer, own_addresses
from peerward_agent.progress import Progress
from peerward_protocol import messages
from peerward_protocol.errors import PeerError
from peerward_protocol.pings import PING_EVERY
from peerward_protocol.values import CurveKey, SiteId

if TYPE_CHECKING:
    from peerward_agent.network.probe import Probe


class _Hearsay:
    """What the peers' messages show while the doctor listens."""

    def __init__(self, agent: Agent) -> None:
        self.versions: dict[SiteId, int] = {}
        """Of the peers that speak another version of the protocol."""
        self.unlinked: dict[SiteId, tuple[SiteId, ...]] = {}
        self._agent = agent

    def hear(self, key: CurveKey, data: bytes) -> None:
        if (peer := self._agent.roster.site_of(key)) is None:
            return
        if data[0] != messages.VERSION:
            self.versions[peer] = data[0]
        with suppress(PeerError):
            if isinstance(message := messages.decode(data), messages.Ping):
                self.unlinked[peer] = message.unlinked

    async def await_pings(self) -> None:
        if (links := self._agent.links) is None:
            return
        linked = set(filter(self._agent.site.linked, self._agent.roster.peers))
        with links.overheard(self.hear):
            for _ in range(int(2 * PING_EVERY / 0.1)):
                if linked <= self.versions.keys() | self.unlinked.keys():
                    return
                await asyncio.sleep(0.1)


async def examine(agent: Agent, request: requests.Doctor, progress: Progress) -> dict[str, Any]:
    peers, hearsay = sorted(agent.roster.peers, key=agent.roster.label), _Hearsay(agent)
    progress("Trying each peer's addresses", 0, 0)
    probing = asyncio.gather(*(_probe_peer(agent, peer, hearsay) for peer in peers))
    probes, _ = await asyncio.gather(probing, hearsay.await_pings())
    reports = [_report(agent, *each, hearsay) for each in zip(peers, probes, strict=True)]
    config = agent.home.db.config
    return {
        "name": config.name,
        "running": agent.links is not None,
        "listen": config.listen,
        "addresses": own_addresses(config),
        "proxy": config.proxy,
        "bandwidth": config.bandwidth,
        "warnings": troubles_here(agent),
        "peers": reports,
        "ok": all(report["reached"] for report in reports),
    }


async def _probe_peer(agent: Agent, peer: SiteId, hearsay: _Hearsay) -> "list[Probe]":
    from peerward_agent.network.probe import probe  # ZeroMQ would slow the other commands down

    key, keys, links = agent.roster.cards[peer].curve, agent.site.identity.curve, agent.links
    dialled = links.addresses.get(key, ()) if links else ()
    proxy = agent.home.db.config.proxy
    probes = await asyncio.gather(
        *(
            probe(agent.sockets, address, proxy, keys, key, greet=links is None)
            for address in dict.fromkeys([*addresses_of_peer(agent, peer), *dialled])
        )
    )
    for found in probes:
        if found.first_message:
            hearsay.hear(key, found.first_message)
    return probes


def _report(agent: Agent, peer: SiteId, probes: "list[Probe]", hearsay: _Hearsay) -> dict[str, Any]:
    from peerward_agent.network.advice import explain

    name = agent.roster.label(peer)
    state, summary = _verdict(agent, peer, probes, hearsay)
    return {
        "name": name,
        "id": peer,
        "state": state,
        "reached": state in ("direct", "dials-in", "relayed"),
        "summary": summary,
        "addresses": [
            {"address": found.address, "outcome": found.outcome, "advice": explain(found, name)}
            for found in probes
        ],
    }


def _verdict(
    agent: Agent, peer: SiteId, probes: "list[Probe]", hearsay: _Hearsay
) -> tuple[str, str]:
    if peer in hearsay.versions:
        return "other-version", (
            f"It speaks version {hearsay.versions[peer]} of the protocol, and this site version"
            f" {messages.VERSION}. Both must install the same Peerward."
        )
    if any(found.outcome == "reached" for found in probes):
        return "direct", "Reached."
    if agent.links and agent.links.hears(agent.roster.cards[peer].curve):
        return "dials-in", "Reached: it connects to this site, which is enough."
    relays = [agent.roster.label(p) for p, lost in hearsay.unlinked.items() if peer not in lost]
    if relays or _heard_in_a_study(agent, peer):
        return "relayed", (
            f"Reached only through {', '.join(sorted(relays)) or 'other sites'}. That is enough"
            " for a study which the sites in between have approved too."
        )
    return _unreached(agent, agent.roster.label(peer), listens=bool(probes))


def _heard_in_a_study(agent: Agent, peer: SiteId) -> bool:
    attendances = (part.attendance for part in agent.site.parts.values())
    return any(peer in each.latest and each.alive(peer) for each in attendances)


def _unreached(agent: Agent, name: str, listens: bool) -> tuple[str, str]:
    from peerward_agent.network.advice import spell

    if listens:
        return "unreachable", "Not reached."
    if not (own := own_addresses(agent.home.db.config)):
        return "both-dial-out", (
            "Not reached: it only dials out, and so does this site. One of the two must listen,"
            " or both must reach a third site that does."
        )
    if agent.links is None:
        return "unreachable", "Not reached: it only dials out, so start `peerward run` here."
    return "unreachable", (
        "Not reached: it only dials out, and has not connected. `peerward doctor` there says why."
        f" If it is running: Please allow TCP connections from {name} to"
        f" {' or '.join(map(spell, own))}: outgoing at {name}, incoming here."
    )
