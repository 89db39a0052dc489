"""Requests that read the audit trail, and check it against the heads that peers hold."""

import asyncio
import json
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.progress import Progress
from peerward_protocol.errors import PeerError, PeerwardError
from peerward_protocol.ledger import ROSTER, decisions
from peerward_protocol.records import read_received
from peerward_protocol.values import SiteId

PEERS_ANSWER_WITHIN = 12.0


async def show(agent: Agent, request: requests.ShowAudit, progress: Progress) -> list[Any]:
    """A study's entries are those of its name, so that its amendments are among them."""
    name = agent.site.ledger.find_study(request.study).name if request.study else None
    shown = []
    for entry in agent.home.db.audit.entries():
        try:
            event = {"number": entry.number, **json.loads(entry.text), "hash": entry.hash.decode()}
        except (ValueError, TypeError) as error:
            raise PeerwardError(f"Entry {entry.number} of the audit trail is damaged.") from error
        if name is None or event.get("study_name") == name:
            shown.append(event)
    return shown


async def verify(agent: Agent, request: requests.VerifyAudit, progress: Progress) -> dict[str, Any]:
    """Whoever rewrites the trail can rehash it and sign again, but cannot unsay what peers hold."""
    await _hear_from_peers(agent)
    hashes = [b""]
    problems: list[str] = []
    for entry in agent.home.db.audit.entries():
        if not problems and entry.number != len(hashes):
            problems.append(f"Entry {len(hashes)} has been removed.")
        if not problems and not entry.follows(hashes[-1]):
            problems.append(f"Entry {entry.number} has been changed.")
        hashes.append(entry.hash)
    signed, broken = 0, []
    confirmed: dict[SiteId, int] = {}
    for study in agent.site.ledger.studies.values():
        for head in study.heads[agent.site.id]:
            entries = head.body.entries
            if hashes[entries : entries + 1] != [head.body.head.encode()] or _forged(head.raw):
                broken.append(entries)
                continue
            signed = max(signed, entries)
            for peer in agent.site.agreeing(decisions(study.id)):
                confirmed[peer] = max(confirmed.get(peer, 0), entries)
    if broken:
        problems.append(
            f"The trail up to entry {min(broken)} is not the one that this site signed for its"
            " peers. It was edited or cut short, or the home folder was restored from a backup."
        )
    return {
        "intact": not problems,
        "problems": problems,
        "entries": len(hashes) - 1,
        "signed": signed,
        "confirmed": {agent.roster.label(peer): entries for peer, entries in confirmed.items()},
    }


async def _hear_from_peers(agent: Agent) -> None:
    """Records that were deleted here come back by the ordinary comparing of digests."""
    site, loop = agent.site, asyncio.get_running_loop()
    deadline = loop.time() + (PEERS_ANSWER_WITHIN if agent.links else 0)
    while loop.time() < deadline:
        linked = {peer for peer in agent.roster.peers if site.linked(peer)}
        studies = site.ledger.studies
        in_step = linked <= set(site.agreeing(ROSTER)) and (linked or not studies)
        if in_step and all(
            peer in site.agreeing(decisions(study.id))
            for study in studies.values()
            for peer in linked
            if study.lists(site.id) and study.lists(peer)
        ):
            return
        await asyncio.sleep(0.1)


def _forged(raw: bytes) -> bool:
    try:
        read_received(raw)
    except PeerError:
        return True
    return False
