"""Requests that approve a study, with this site's data, or decline it."""

import asyncio
import json
from pathlib import Path
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.views import describe_study
from peerward_agent.files import move_into_place, replacing
from peerward_agent.imaging.source import DataSource, Findings
from peerward_agent.jobs.requests import Job, LayOutNetwork, PrepareCases
from peerward_agent.jobs.score_requests import PrepareTestCases
from peerward_agent.places import cache_folder
from peerward_agent.progress import Progress
from peerward_protocol import events
from peerward_protocol.disclosure import release
from peerward_protocol.errors import InputError
from peerward_protocol.ledger import UnknownStudyError
from peerward_protocol.records import Approval, Decline, Terms
from peerward_protocol.settings import StudySettings
from peerward_protocol.study import Study

PLAN_ON_ITS_WAY = 10.0


async def review(agent: Agent, request: requests.Review, progress: Progress) -> dict[str, Any]:
    study = await _open_to_decide(agent, request.study)
    with agent.home.scratch() as folder:
        findings = await _prepare_to_approve(agent, request, study, folder, progress)
    return with_findings(describe_study(agent, study), findings)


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
        return await sign_approval(agent, study, findings, folder, request.terms, progress)


async def decline(agent: Agent, request: requests.Decline, progress: Progress) -> dict[str, Any]:
    study = await find_listed(agent, request.study)
    if agent.site.id in study.approved:
        raise InputError(f'This site has approved "{study.name}". To stop, use `study leave`.')
    agent.feed(events.Decided(Decline(study=study.id)))
    return describe_study(agent, study)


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
    return await prepare_data(
        agent, request.source, test_only, study.plan.settings, study, folder, progress
    )


async def prepare_data(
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
    agent.budget.hold_to_policy(settings, trains=not test_only)  # ahead of the slow part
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
        await agent.budget.check(settings, study, out)
    return findings


async def sign_approval(
    agent: Agent,
    study: Study,
    findings: Findings | None,
    folder: Path,
    terms: Terms,
    progress: Progress,
) -> dict[str, Any]:
    if findings and findings.train_cases:
        await agent.budget.prepare(study, findings.train_patients, folder / "cases", progress)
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
            samples = agent.budget.count_to_publish(study, patients)
        # With the study, or two plans that differ in one filter would show if it left anyone out.
        fingerprint = agent.site.identity.fingerprint(f"{study.id} {findings.contents}".encode())
    was = _part_of(approved.samples, approved.fingerprint) if approved else None
    if was and was != _part_of(samples, fingerprint):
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
        before = earlier.approved.get(agent.site.id) if earlier else None
        if before:  # or its end date would lapse
            terms = before.terms.model_copy(update=terms.model_dump(exclude_none=True))
        approval = Approval(study=study.id, samples=samples, fingerprint=fingerprint, terms=terms)
        agent.budget.hand_over(study)
        agent.feed(events.Decided(approval, patients))
    return with_findings(describe_study(agent, study), findings)


def _part_of(samples: int, fingerprint: str | None) -> str:
    return "to train" if samples else "only to test" if fingerprint else "without data"


def with_findings(study: dict[str, Any], findings: Findings | None) -> dict[str, Any]:
    return {"study": study, "findings": findings and findings.model_dump(mode="json")}
