"""Requests about who is on the roster, and how they are reached."""

import secrets
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.network.interfaces import addresses_of
from peerward_agent.progress import Progress
from peerward_agent.store.config import Config
from peerward_protocol import events
from peerward_protocol.errors import InputError, PeerError, PeerwardError
from peerward_protocol.invitation import SECRET_BYTES, Invitation
from peerward_protocol.messages import Refusal, Welcome
from peerward_protocol.records import Card
from peerward_protocol.values import SiteId

_DIALLING = {"proxy", "bandwidth"}
_REFUSALS = {
    "used": "Another site has used this invitation. Ask for a new one.",
    "expired": "This invitation has expired. Ask for a new one.",
    "name-taken": "A site on that roster has this name already. Join again with another --name.",
}


def own_addresses(config: Config) -> tuple[str, ...]:
    """Those that the site announces."""
    return (config.advertise or addresses_of(config.listen)) if config.listen else ()


def refresh_card(agent: Agent) -> Card:
    """Sign a new card if the site's name or addresses have changed."""
    config, known = agent.home.db.config, agent.roster.cards.get(agent.site.id)
    addresses = own_addresses(config)
    if known is None or (known.name, known.addresses) != (config.name, addresses):
        curve, serial = agent.site.identity.curve.public, known.serial + 1 if known else 0
        known = Card(name=config.name, curve=curve, addresses=addresses, serial=serial)
        agent.feed(events.Decided(known))
    return known


async def invite(agent: Agent, request: requests.Invite, progress: Progress) -> dict[str, Any]:
    card = refresh_card(agent)
    if not card.addresses:
        raise InputError("This site does not listen, so it cannot invite. Ask one that does.")
    invitation = Invitation(
        inviter=agent.site.id,
        curve=card.curve,
        addresses=card.addresses,
        secret=secrets.token_bytes(SECRET_BYTES),
        expires=int(time.time() + 3600 * request.hours),
    )
    agent.feed(events.Invited(invitation.keys.public, invitation.expires))
    return {
        "code": invitation.code,
        "expires": datetime.fromtimestamp(invitation.expires, UTC).isoformat(),
        "addresses": card.addresses,
        "running": agent.links is not None,
    }


async def join(agent: Agent, request: requests.Join, progress: Progress) -> dict[str, Any]:
    invitation = Invitation.from_code(request.code)
    if invitation.inviter == agent.site.id:
        raise InputError("This site made that invitation. Send the code to the site that joins.")
    joined, changes, via = invitation.inviter in agent.roster.cards, request.config, request.via
    if agent.roster.peers and not joined:
        raise InputError(
            "This site is on another roster already, and joining would merge the two."
            " Make a second site with --home DIR."
        )
    if joined:
        agent.home.db.configure(**{key: changes[key] for key in changes.keys() & _DIALLING})
    else:
        listen = agent.home.db.config.listen
        if agent.links and changes.get("listen", listen) != listen:
            raise InputError("Stop `peerward run` to change where this site listens.")
        agent.home.db.configure(**changes)
        await _apply(agent, invitation, [via] if via else invitation.addresses)
    if via:
        _remember_address(agent, invitation.inviter, via)
    return {
        "name": agent.home.db.config.name,
        "peers": sorted(map(agent.roster.label, agent.roster.peers)),
    }


async def _apply(agent: Agent, invitation: Invitation, addresses: Sequence[str]) -> None:
    from peerward_agent.network.joining import present

    refresh_card(agent)
    application = invitation.apply(agent.site.identity, agent.site.ledger.cards[agent.site.id])
    proxy = agent.home.db.config.proxy
    try:
        answer = await present(agent.sockets, invitation, application, addresses, proxy)
        if isinstance(answer, Refusal):
            raise InputError(_REFUSALS[answer.reason])
        if not isinstance(answer, Welcome):
            raise PeerError("it is not a welcome")
        agent.feed(events.Welcomed(invitation.inviter, invitation.keys.public, answer))
    except PeerError as error:
        raise PeerwardError(f"The inviting site's answer is of no use: {error}.") from error


async def add_address(agent: Agent, request: requests.AddAddress, progress: Progress) -> None:
    _remember_address(agent, find_peer(agent, request.peer), request.address)


def _remember_address(agent: Agent, peer: SiteId, address: str) -> None:
    known = agent.home.db.config.addresses
    addresses = tuple(dict.fromkeys([address, *known.get(peer, ())]))
    agent.home.db.configure(addresses=known | {peer: addresses})


def addresses_of_peer(agent: Agent, peer: SiteId) -> list[str]:
    """Those that the operator gave, then those that the peer announced."""
    return [*agent.home.db.config.addresses.get(peer, ()), *agent.roster.cards[peer].addresses]


def find_peer(agent: Agent, name: str) -> SiteId:
    if (peer := agent.roster.find(name)) == agent.site.id:
        raise InputError(f"{name} is this site, and not a peer.")
    return peer
