"""Requests that propose a study."""

import asyncio
from collections.abc import Set
from pathlib import Path
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.decisions import prepare_data, sign_approval, with_findings
from peerward_agent.daemon.views import describe_plan
from peerward_agent.files import move_into_place
from peerward_agent.jobs.requests import LayOutNetwork, MakeFirstModel
from peerward_agent.progress import Progress
from peerward_protocol import events
from peerward_protocol.errors import InputError
from peerward_protocol.noise import most_colluders, noise_makers
from peerward_protocol.plan import Plan
from peerward_protocol.records import sign
from peerward_protocol.settings import StudySettings
from peerward_protocol.study import Study
from peerward_protocol.values import SiteId

Sites = tuple[SiteId, ...]


async def rehearse(agent: Agent, request: requests.Rehearse, progress: Progress) -> dict[str, Any]:
    sites, test_only = _sites_of(agent, request)
    with agent.home.scratch() as folder:
        testing = agent.site.id in test_only
        findings = await prepare_data(
            agent, request.source, testing, request.settings, None, folder, progress
        )
    undecided = dict.fromkeys(sites, "undecided")
    draft = describe_plan(agent, request.settings, agent.site.id, undecided, test_only)
    return with_findings(draft, findings)


async def warm_up(agent: Agent, request: requests.WarmUp, progress: Progress) -> None:
    await agent.worker.run(LayOutNetwork(request.settings), progress)


async def propose(agent: Agent, request: requests.Propose, progress: Progress) -> dict[str, Any]:
    settings, studies = request.settings, agent.site.ledger.studies
    made = next((s for s in studies.values() if s.plan.nonce == request.nonce), None)
    sites, test_only = (made.plan.sites, made.plan.test_only) if made else _sites_of(agent, request)
    with agent.home.scratch() as folder:
        findings = await prepare_data(
            agent, request.source, agent.site.id in test_only, settings, made, folder, progress
        )
        if not made:
            first = await agent.worker.run(MakeFirstModel(settings, folder), progress)
            plan = Plan(
                settings=settings.starting_from(bool(settings.model.pretrained)),
                sites=sites,
                test_only=test_only,
                layout=first.layout,
                first_model=first.model,
                fixed=first.fixed,
                nonce=request.nonce,
            )
            made = await sign_plan(agent, plan, folder)
        return await sign_approval(agent, made, findings, folder, request.terms, progress)


async def sign_plan(agent: Agent, plan: Plan, folder: Path) -> Study:
    """Its blobs, which lie in `folder`, are stored first."""
    study = sign(agent.site.identity, plan).id
    for blob in plan.first_model, plan.fixed.id:
        await asyncio.to_thread(move_into_place, folder / blob, agent.home.blobs(study).path(blob))
        agent.feed(events.BlobStored(study, blob))
    agent.feed(events.Decided(plan))
    return agent.site.ledger.studies[study]


def _sites_of(agent: Agent, request: requests.Propose | requests.Rehearse) -> tuple[Sites, Sites]:
    """The sites of a proposal, and those of them that only test, if it can be made."""
    name = request.settings.name
    if any(s.name.casefold() == name.casefold() for s in agent.site.ledger.studies.values()):
        raise InputError(f'There is a study "{name}" already. Give this one another name.')
    named = [agent.roster.find(name) for name in request.sites]
    test_only = {agent.roster.find(name) for name in request.test_sites}
    sites = {agent.site.id, *(named or agent.roster.peers), *test_only}
    check_sites(sites - test_only, request.settings)
    return tuple(sorted(sites)), tuple(sorted(test_only))


def check_sites(sites: Set[SiteId], settings: StudySettings) -> None:
    """Given those that may train."""
    if len(sites) < 2:
        raise InputError(
            "A study needs two sites or more that train. Add one with `peerward invite`."
        )
    if settings.exchange.wary and len(sites) < 3:
        raise InputError('"geometric-median" needs three sites or more: two have no majority.')
    if settings.privacy.secure_aggregation and len(sites) < 3:
        raise InputError(
            "privacy.secure_aggregation needs three sites or more that train: of two, each could"
            " take its own update from the sum."
        )
    if noise_makers(settings.privacy, len(sites)) < 1:
        raise InputError(
            f"Among {len(sites)} sites, shared noise can stand {most_colluders(len(sites))}"
            " colluders at most. Lower privacy.colluders, or turn secure_aggregation off, so that"
            " each site adds the whole noise."
        )
    if (quorum := settings.exchange.quorum) and quorum > len(sites):
        raise InputError(f"exchange.quorum is {quorum}, but the study has {len(sites)} sites.")
    validates = settings.data.split[1] > 0
    if (settings.exchange.only_if_improved or settings.exchange.patience) and not validates:
        raise InputError(
            "exchange.only_if_improved and exchange.patience go by validation patients. Give"
            " data.split a share for them."
        )
