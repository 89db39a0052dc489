"""Requests that read the audit trail, and check it against the heads that peers hold."""

import asyncio
import json
from itertools import islice
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.progress import Progress
from peerward_agent.store.audit import Entry
from peerward_protocol.errors import PeerError, PeerwardError
from peerward_protocol.ledger import ROSTER, decisions
from peerward_protocol.records import AuditHead, read_received
from peerward_protocol.values import SiteId

PEERS_ANSWER_WITHIN = 12.0


async def show(agent: Agent, request: requests.ShowAudit, progress: Progress) -> list[Any]:
    """A study's entries are those of its name, so that its amendments are among them."""
    name = agent.site.ledger.find_study(request.study).name if request.study else None
    entries = map(_read, agent.home.db.audit.newest_first(request.after, request.before))
    wanted = (entry for entry in entries if name in (None, entry.get("study_name")))
    return list(islice(wanted, request.last))[::-1]


def _read(entry: Entry) -> dict[str, Any]:
    try:
        return {"number": entry.number, **json.loads(entry.text), "hash": entry.hash.decode()}
    except (ValueError, TypeError) as error:
        raise PeerwardError(f"Entry {entry.number} of the audit trail is damaged.") from error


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
    restores = agent.home.db.audit.restores()
    lost: dict[Entry, list[AuditHead]] = {restore: [] for restore in restores}
    for study in agent.site.ledger.studies.values():
        for head in study.heads[agent.site.id]:
            entries = head.body.entries
            if _forged(head.raw):
                broken.append(entries)
            elif hashes[entries : entries + 1] == [head.body.head.encode()]:
                signed = max(signed, entries)
                for peer in agent.site.agreeing(decisions(study.id)):
                    confirmed[peer] = max(confirmed.get(peer, 0), entries)
            elif restore := _restore_that_lost(head.body, restores):
                lost[restore].append(head.body)
            else:
                broken.append(entries)
    if broken:
        problems.append(
            f"The trail up to entry {min(broken)} is not the one that this site signed for its"
            " peers. It was edited or cut short, or an old copy of the home folder was put back"
            " without `peerward restore`."
        )
    return {
        "intact": not problems,
        "problems": problems,
        "restores": _restores_in_words(lost),
        "entries": len(hashes) - 1,
        "signed": signed,
        "confirmed": {agent.roster.label(peer): entries for peer, entries in confirmed.items()},
    }


def _restore_that_lost(head: AuditHead, restores: list[Entry]) -> Entry | None:
    """A restore answers only for what was signed before it, and lay beyond its backup's end."""
    ids = [restore.id for restore in restores]
    later = restores[ids.index(head.restore) + 1 :] if head.restore in ids else restores
    return next((restore for restore in later if restore.number <= head.entries), None)


def _restores_in_words(lost: dict[Entry, list[AuditHead]]) -> list[str]:
    """Whoever has the key can pass a cut off as a restore, but then it is named here for good."""
    lines = []
    for restore, heads in lost.items():
        line = f"Entry {restore.number} says that the site was restored from a backup."
        if heads:
            last = max(head.entries for head in heads)
            line += f" The earlier trail went on to entry {last} or further, and that end is lost."
        lines.append(line)
    named = {head.restore for heads in lost.values() for head in heads}
    if unlisted := named - {None, *(restore.id for restore in lost)}:
        lines.append(f"Further restores, whose own entries are lost: {len(unlisted)}.")
    if lines:
        lines.append("A restore that you do not know of may hide an edit.")
    return lines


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
            if site.ledger.shares(decisions(study.id), peer)
        ):
            return
        await asyncio.sleep(0.1)


def _forged(raw: bytes) -> bool:
    try:
        read_received(raw)
    except PeerError:
        return True
    return False
