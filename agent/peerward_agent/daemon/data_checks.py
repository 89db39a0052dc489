"""Requests that look at a site's data before any study uses it."""

from contextlib import closing
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.worker import Worker
from peerward_agent.jobs import window_requests as jobs
from peerward_agent.jobs.requests import Job, Result
from peerward_agent.places import cache_folder
from peerward_agent.progress import Progress
from peerward_protocol.settings import StudySettings


async def list_columns(agent: Agent, request: requests.ListColumns, progress: Progress) -> Any:
    job = jobs.ListColumns(request.source, _settings(agent, request.study))
    return await beside_training(agent, job, progress)


async def check(agent: Agent, request: requests.CheckData, progress: Progress) -> dict[str, Any]:
    cache, settings = cache_folder(agent.home.folder), _settings(agent, request.study)
    sheet = cache / "contact-sheet.png"
    job = jobs.CheckData(request.source, settings, cache, sheet, agent.worker.threads)
    findings = await beside_training(agent, job, progress)
    return findings.model_dump(mode="json") | {"contact_sheet": str(sheet)}


async def estimate_time(agent: Agent, request: requests.EstimateTime, progress: Progress) -> float:
    """Seconds, were the largest site known so far as quick as this one."""
    settings, first_round, largest = request.settings, 1, 0
    if request.study:
        study = agent.site.ledger.find_study(request.study)
        first_round = study.plan.first_round
        largest = max((approval.samples for approval in study.approved.values()), default=0)
    rounds = settings.training.rounds - first_round + 1
    with agent.home.scratch() as folder:
        cache = cache_folder(agent.home.folder)
        job = jobs.EstimateTime(request.source, settings, cache, folder / "cases", rounds, largest)
        return await agent.worker.run(job, progress)


async def beside_training(agent: Agent, job: Job[Result], progress: Progress) -> Result:
    """For a job without torch, in a worker of its own: it neither awaits nor delays a round."""
    with closing(Worker(1)) as worker:
        return await worker.run(job, progress)


def _settings(agent: Agent, study: str | None) -> StudySettings | None:
    return agent.site.ledger.find_study(study).plan.settings if study else None
