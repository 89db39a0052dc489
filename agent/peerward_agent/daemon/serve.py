"""`peerward run`: gives the agent its links, its clock and its control socket."""

import asyncio
import logging
import math
import os
import signal
import threading
import time
from dataclasses import dataclass
from typing import Any

from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.control_server import serve_control
from peerward_agent.daemon.decisions import find_listed
from peerward_agent.daemon.membership import addresses_of_peer, refresh_card
from peerward_agent.daemon.scoring import share_scores, yet_to_score
from peerward_agent.daemon.views import describe_site, summarise_study
from peerward_agent.logs import logging_to
from peerward_agent.network.links import Links
from peerward_agent.startup import take_standard_input
from peerward_protocol.errors import PeerwardError
from peerward_protocol.ledger import UnknownStudyError
from peerward_protocol.values import CurveKey

log = logging.getLogger("peerward")

TICK = 0.25
CARD_EVERY = 5.0
DISCOVER_AGAIN = 5.0
LAST_WORDS = 60.0


@dataclass(frozen=True)
class RunOptions:
    config: dict[str, Any]
    """Changes to how the site listens and dials. They are kept only if it can listen."""
    discovery: bool
    until_done: str | None
    exit_with_stdin: bool


async def serve(agent: Agent, options: RunOptions) -> dict[str, Any]:
    """Until the site is stopped or its study is done. Gives the last status."""

    def names() -> set[str]:
        config, studies = agent.home.db.config, agent.site.ledger.studies.values()
        sites = map(agent.roster.label, agent.roster.cards)
        return {config.name, *sites, *(study.name for study in studies)}

    with logging_to(agent.home.folder, names):
        return await _serve(agent, options)


async def _serve(agent: Agent, options: RunOptions) -> dict[str, Any]:
    config, keys = agent.home.db.config.model_copy(update=options.config), agent.site.identity.curve
    links = agent.links = Links(agent.sockets, keys, agent.spawn, agent.on_link, agent.on_message)
    if config.listen:
        links.listen(config.listen, agent.admits)
    agent.home.db.configure(**options.config)
    agent.spawn(_keep_card_true(agent))
    _stop_when_told(agent, options)
    found: dict[CurveKey, list[str]] = {}
    if options.discovery:
        agent.spawn(_discover(agent, links, found))
    if options.until_done:
        agent.spawn(_stop_when_done(agent, options.until_done))
    agent.spawn(share_scores(agent))
    agent.spawn(serve_control(agent))
    where = f"listening on {config.listen}" if config.listen else "dialling out only"
    through = f", with the proxy {config.proxy}" if config.proxy else ""
    log.info("%s is running, %s%s.", config.name, where, through)
    while not agent.stopped.done():
        agent.tick()
        links.maintain(_addresses(agent, found), agent.home.db.config.proxy)
        await asyncio.wait([agent.stopped], timeout=TICK)
    agent.stopped.result()
    log.info("%s has stopped.", config.name)
    return describe_site(agent)


async def _keep_card_true(agent: Agent) -> None:
    """The machine may get another address, and peers may hold a newer card than a backup does."""
    while True:
        refresh_card(agent)
        await asyncio.sleep(CARD_EVERY)


def _addresses(agent: Agent, found: dict[CurveKey, list[str]]) -> dict[CurveKey, list[str]]:
    keys = {peer: agent.roster.cards[peer].curve for peer in agent.roster.peers}
    return {
        key: [*addresses_of_peer(agent, peer), *found.get(key, ())] for peer, key in keys.items()
    }


async def _discover(agent: Agent, links: Links, found: dict[CurveKey, list[str]]) -> None:
    from peerward_agent.network.discovery import discover

    def missing() -> list[CurveKey]:
        return [key for key in _addresses(agent, found) if not links.hears(key)]

    own, warned = agent.site.identity.curve.public, False
    while True:
        try:
            await discover(own, agent.home.db.config.listen, missing, found)
        except (OSError, RuntimeError) as error:
            if not warned:
                log.warning("Zeroconf is off (%s). Peers are dialled at known addresses.", error)
            warned = True
            await asyncio.sleep(DISCOVER_AGAIN)  # the network may come up after the daemon


async def _stop_when_done(agent: Agent, name: str) -> None:
    """The name is looked up once: a later proposal may take the same one."""
    try:
        study = await find_listed(agent, name)
    except UnknownStudyError:
        log.info('There is no study "%s" yet. Waiting for its proposal.', name)
        study = await find_listed(agent, name, patience=math.inf)
    while (summary := summarise_study(agent, study))["state"] != "done":
        if replacement := agent.site.ledger.replacement(study):
            study = replacement
        elif study.abandoned or summary["state"] == "left":
            raise PeerwardError(f'"{study.name}" will not finish here. {summary["detail"]}')
        await asyncio.sleep(TICK)
    # A test-only site may still need the model from here, and each site wants the others' scores.
    patience = time.monotonic() + 60 * study.plan.settings.exchange.linger_minutes
    while yet_to_score(agent, study) and time.monotonic() < patience:  # noqa: ASYNC110
        await asyncio.sleep(TICK)
    for _ in range(int(LAST_WORDS / TICK)):
        if agent.site.settled(study.id):
            break
        await asyncio.sleep(TICK)
    agent.stop()


def _stop_when_told(agent: Agent, options: RunOptions) -> None:
    loop = asyncio.get_running_loop()

    def stop(*_: object) -> None:
        if not loop.is_closed():  # a second signal may come while the process is ending
            loop.call_soon_threadsafe(agent.stop)

    signal.signal(signal.SIGTERM, stop)

    def wait_for_end_of(pipe: int) -> None:
        os.read(pipe, 1)
        signal.raise_signal(signal.SIGTERM)

    if options.exit_with_stdin:
        threading.Thread(target=wait_for_end_of, args=[take_standard_input()], daemon=True).start()
