"""Requests that propose a study, and decide on one."""

import asyncio
import json
from collections.abc import Set
from pathlib import Path
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.views import describe_plan, describe_study
from peerward_agent.files import move_into_place, replacing
from peerward_agent.imaging.source import DataSource, Findings
from peerward_agent.jobs.requests import Job, LayOutNetwork, MakeFirstModel, PrepareCases
from peerward_agent.jobs.score_requests import PrepareTestCases
from peerward_agent.places import cache_folder
from peerward_agent.progress import Progress
from peerward_protocol import events
from peerward_protocol.disclosure import release
from peerward_protocol.errors import InputError
from peerward_protocol.ledger import UnknownStudyError
from peerward_protocol.noise import most_colluders, noise_makers
from peerward_protocol.plan import Plan
from peerward_protocol.records import Approval, Decline, Terms, sign
from peerward_protocol.settings import StudySettings
from peerward_protocol.study import Study
from peerward_protocol.values import SiteId

PLAN_ON_ITS_WAY = 10.0

Sites = tuple[SiteId, ...]


async def rehearse(agent: Agent, request: requests.Rehearse, progress: Progress) -> dict[str, Any]:
    sites, test_only = _sites_of(agent, request)
    with agent.home.scratch() as folder:
        testing = agent.site.id in test_only
        findings = await _prepare(
            agent, request.source, testing, request.settings, None, folder, progress
        )
    undecided = dict.fromkeys(sites, "undecided")
    draft = describe_plan(agent, request.settings, agent.site.id, undecided, test_only)
    return _reply(draft, findings)


async def warm_up(agent: Agent, request: requests.WarmUp, progress: Progress) -> None:
    await agent.worker.run(LayOutNetwork(request.settings), progress)


async def propose(agent: Agent, request: requests.Propose, progress: Progress) -> dict[str, Any]:
    settings, studies = request.settings, agent.site.ledger.studies
    made = next((s for s in studies.values() if s.plan.nonce == request.nonce), None)
    sites, test_only = (made.plan.sites, made.plan.test_only) if made else _sites_of(agent, request)
    with agent.home.scratch() as folder:
        findings = await _prepare(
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
        return await _sign_approval(agent, made, findings, folder, request.terms, progress)


async def sign_plan(agent: Agent, plan: Plan, folder: Path) -> Study:
    """Its blobs, which lie in `folder`, are stored first."""
    study = sign(agent.site.identity, plan).id
    for blob in plan.first_model, plan.fixed.id:
        await asyncio.to_thread(move_into_place, folder / blob, agent.home.blobs(study).path(blob))
        agent.feed(events.BlobStored(study, blob))
    agent.feed(events.Decided(plan))
    return agent.site.ledger.studies[study]


async def review(agent: Agent, request: requests.Review, progress: Progress) -> dict[str, Any]:
    study = await _open_to_decide(agent, request.study)
    with agent.home.scratch() as folder:
        findings = await _prepare_to_approve(agent, request, study, folder, progress)
    return _reply(describe_study(agent, study), findings)


async def approve(agent: Agent, request: requests.Approve, progress: Progress) -> dict[str, Any]:
    """Approving again replaces the site's data from the next round on, but not its weight."""
    study = await _open_to_decide(agent, request.study)
    with agent.home.scratch() as folder:
        findings = await _prepare_to_approve(agent, request, study, folder, progress)
        settings = study.plan.settings
        if (
            findings
            and await agent.worker.run(LayOutNetwork(settings), progress) != study.plan.layout
        ):
            raise InputError(
                f"This machine's timm builds another {settings.model.backbone} than the"
                " proposer's did. Install the same version of timm as the proposer."
            )
        return await _sign_approval(agent, study, findings, folder, request.terms, progress)


async def decline(agent: Agent, request: requests.Decline, progress: Progress) -> dict[str, Any]:
    study = await find_listed(agent, request.study)
    if agent.site.id in study.approved:
        raise InputError(f'This site has approved "{study.name}". To stop, use `study leave`.')
    agent.feed(events.Decided(Decline(study=study.id)))
    return describe_study(agent, study)


async def show(agent: Agent, request: requests.Show, progress: Progress) -> dict[str, Any]:
    return describe_study(agent, agent.site.ledger.find_study(request.study))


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


async def find_listed(agent: Agent, name: str, patience: float = PLAN_ON_ITS_WAY) -> Study:
    """A daemon that has just started may not have heard of the proposal yet."""
    deadline = asyncio.get_running_loop().time() + (patience if agent.links else 0)
    while True:
        try:
            study = agent.site.ledger.find_study(name)
            break
        except UnknownStudyError:
            if asyncio.get_running_loop().time() >= deadline:
                raise
            await asyncio.sleep(0.05)
    if not study.lists(agent.site.id):
        raise InputError(f'The plan of "{study.name}" does not list this site.')
    return study


async def _open_to_decide(agent: Agent, name: str) -> Study:
    study = await find_listed(agent, name)
    if agent.site.id in study.declined:
        raise InputError(f'This site has declined or left "{study.name}", which is for good.')
    if not agent.roster.removed.isdisjoint(study.remaining):
        raise InputError(f'The plan of "{study.name}" lists a site that this one has removed.')
    earlier = agent.site.ledger.studies.get(study.plan.follows or "")
    if earlier and agent.site.ledger.replacement(earlier) not in (None, study):
        raise InputError(f'This site has approved another amendment of "{study.name}".')
    return study


async def _prepare_to_approve(
    agent: Agent,
    request: requests.Review | requests.Approve,
    study: Study,
    folder: Path,
    progress: Progress,
) -> Findings | None:
    test_only = request.test_only or agent.site.id in study.plan.test_only
    return await _prepare(
        agent, request.source, test_only, study.plan.settings, study, folder, progress
    )


async def _prepare(
    agent: Agent,
    source: DataSource | None,
    test_only: bool,
    settings: StudySettings,
    study: Study | None,
    folder: Path,
    progress: Progress,
) -> Findings | None:
    if source is None:
        return None
    agent.work.budget.hold_to_policy(settings, trains=not test_only)  # ahead of the slow part
    cache, out = cache_folder(agent.home.folder), folder / "cases"
    excluded = agent.home.db.config.excluded_patients
    job: Job[Findings] = PrepareCases(source, settings, cache, out, agent.worker.threads, excluded)
    if test_only:
        job = PrepareTestCases(source, settings, cache, out, excluded)
    findings = await agent.worker.run(job, progress)
    release(
        Approval,
        findings.patients if test_only else findings.train_patients,
        agent.site.minimum_patients,
    )
    if not test_only:
        await agent.work.budget.check(settings, study, out)
    return findings


async def _sign_approval(
    agent: Agent,
    study: Study,
    findings: Findings | None,
    folder: Path,
    terms: Terms,
    progress: Progress,
) -> dict[str, Any]:
    if findings and findings.train_cases:
        await agent.work.budget.prepare(study, findings.train_patients, folder / "cases", progress)
    await _open_to_decide(agent, study.id)  # again: the data may have taken an hour to prepare
    approved = study.approved.get(agent.site.id)
    if approved and terms not in (Terms(), approved.terms):
        raise InputError(
            "The terms of an approval cannot be changed. To stop sooner, pause or leave the study."
        )
    samples, patients, fingerprint = 0, 0, None
    if findings:
        samples, patients = findings.train_cases, findings.train_patients
        if samples and study.plan.settings.privacy.private:
            samples = agent.work.budget.count_to_publish(study, patients)
        # With the study, or two plans that differ in one filter would show if it left anyone out.
        fingerprint = agent.site.identity.fingerprint(f"{study.id} {findings.contents}".encode())
    if approved and (was := _part_of(approved.samples, approved.fingerprint)) != _part_of(
        samples, fingerprint
    ):
        raise InputError(
            f'This site approved "{study.name}" {was}. To change that, have another site propose'
            " `study amend`, and approve it anew."
        )
    if findings:
        if approved:
            agent.auditor.note("replaced its data", study.id, fingerprint=fingerprint)
        with replacing(agent.home.exclusions(study.id)) as path:
            path.write_text(json.dumps(findings.excluded), encoding="utf-8")
        move_into_place(folder / "cases", agent.home.cases(study.id))
    if not approved:
        earlier = agent.site.ledger.studies.get(study.plan.follows or "")
        if earlier and (
            before := earlier.approved.get(agent.site.id)
        ):  # or its end date would lapse
            terms = before.terms.model_copy(update=terms.model_dump(exclude_none=True))
        approval = Approval(study=study.id, samples=samples, fingerprint=fingerprint, terms=terms)
        agent.work.budget.hand_over(study)
        agent.feed(events.Decided(approval, patients))
    return _reply(describe_study(agent, study), findings)


def _part_of(samples: int, fingerprint: str | None) -> str:
    return "to train" if samples else "only to test" if fingerprint else "without data"


def _reply(study: dict[str, Any], findings: Findings | None) -> dict[str, Any]:
    return {"study": study, "findings": findings and findings.model_dump(mode="json")}
