"""Requests about who is on the roster, and how they are reached."""

import secrets
import time
from datetime import UTC, datetime
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.network.interfaces import addresses_of
from peerward_agent.progress import Progress
from peerward_protocol import events
from peerward_protocol.errors import InputError, PeerError, PeerwardError
from peerward_protocol.invitation import SECRET_BYTES, Invitation
from peerward_protocol.messages import Refusal, Welcome
from peerward_protocol.records import Card
from peerward_protocol.values import SiteId

_REFUSALS = {
    "used": "Another site has used this invitation. Ask for a new one.",
    "expired": "This invitation has expired. Ask for a new one.",
    "name-taken": "A site on that roster has this name already. Join again with another --name.",
}


def refresh_card(agent: Agent) -> Card:
    """Sign a new card if the site's name or addresses have changed."""
    config, known = agent.home.db.config, agent.roster.cards.get(agent.site.id)
    addresses = (config.advertise or addresses_of(config.listen)) if config.listen else ()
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
    from peerward_agent.network.joining import present

    invitation = Invitation.from_code(request.code)
    if invitation.inviter == agent.site.id:
        raise InputError("This site made that invitation. Send the code to the site that joins.")
    if invitation.inviter not in agent.roster.cards:
        if agent.roster.peers:
            raise InputError(
                "This site is on another roster already, and joining would merge the two."
                " Make a second site with --home DIR."
            )
        listen = agent.home.db.config.listen
        if agent.links and request.config.get("listen", listen) != listen:
            raise InputError("Stop `peerward run` to change where this site listens.")
        agent.home.db.configure(**request.config)
        refresh_card(agent)
        application = invitation.apply(agent.site.identity, agent.site.ledger.cards[agent.site.id])
        try:
            answer = await present(agent.sockets, invitation, application)
            if isinstance(answer, Refusal):
                raise InputError(_REFUSALS[answer.reason])
            if not isinstance(answer, Welcome):
                raise PeerError("it is not a welcome")
            agent.feed(events.Welcomed(invitation.inviter, invitation.keys.public, answer))
        except PeerError as error:
            raise PeerwardError(f"The inviting site's answer is of no use: {error}.") from error
    return {
        "name": agent.home.db.config.name,
        "peers": sorted(map(agent.roster.label, agent.roster.peers)),
    }


async def add_address(agent: Agent, request: requests.AddAddress, progress: Progress) -> None:
    peer, known = find_peer(agent, request.peer), agent.home.db.config.addresses
    addresses = tuple(dict.fromkeys([request.address, *known.get(peer, ())]))
    agent.home.db.configure(addresses=known | {peer: addresses})


def find_peer(agent: Agent, name: str) -> SiteId:
    if (peer := agent.roster.find(name)) == agent.site.id:
        raise InputError(f"{name} is this site, and not a peer.")
    return peer
