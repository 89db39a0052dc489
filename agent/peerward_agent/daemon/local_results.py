"""A finished study's results at this site, for the window. They never leave the machine."""

from pathlib import Path
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon import scoring
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.data_checks import beside_training
from peerward_agent.jobs.score_requests import TEST
from peerward_agent.jobs.window_requests import AssessResults
from peerward_agent.progress import Progress
from peerward_agent.variants import TRAINED_HERE, Variant
from peerward_protocol.errors import InputError


async def show(agent: Agent, request: requests.Results, progress: Progress) -> dict[str, Any]:
    study, me = agent.site.ledger.find_study(request.study), agent.site.id
    if not scoring.is_over(agent, study):
        raise InputError(f'"{study.name}" is not done. Test patients are scored only at the end.')
    number, model = scoring.shared_model(agent, study, "federated")
    trained, tests = bool(study.approved[me].samples), dict[Variant, Path]()
    made = all(any(agent.home.results(study.id).glob(f"{v}-*")) for v in TRAINED_HERE)
    compared = TRAINED_HERE if trained and (request.compare or made) else ()
    variant: Variant
    for variant in "federated", *compared:
        folder = await scoring.results_of(agent, study, variant, model, progress)
        if not (folder and (folder / TEST).exists()):
            break
        tests[variant] = folder / TEST
    sites = [
        {
            "name": agent.roster.label(site),
            "patients": scores.summary.test and scores.summary.test.patients,
            "auc": scores.summary.auc and scores.summary.auc.value,
        }
        for site, scores in study.scores[model].items()
        if site != me
    ]
    return {
        "model_id": model,
        "round": number,
        "trained_here": trained,
        "private": study.plan.settings.privacy.private,
        "sites": sorted(sites, key=lambda site: str(site["name"])),
        "test": await beside_training(agent, AssessResults(tests), progress) if tests else None,
    }
