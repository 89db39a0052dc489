"""Requests that take a study's result: a model, or the report."""

import asyncio
from pathlib import Path
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon import scoring
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.views import describe_study, own_rounds
from peerward_agent.jobs.score_requests import (
    CALIBRATION,
    MODEL,
    TEST,
    WriteReport,
)
from peerward_agent.progress import Progress
from peerward_agent.report.site_results import SiteResults
from peerward_agent.variants import TRAINED_HERE, Variant
from peerward_protocol.errors import InputError
from peerward_protocol.study import Study
from peerward_protocol.values import BlobId, SiteId


async def export(agent: Agent, request: requests.Export, progress: Progress) -> dict[str, Any]:
    from peerward_agent.jobs.model_file import About, write_model
    from peerward_agent.report.calibration import Calibration

    study, variant = agent.site.ledger.find_study(request.study), request.variant
    number, model = scoring.shared_model(agent, study, variant)
    fixed = await scoring.read_blob(agent, study, study.plan.fixed.id)
    weights = await scoring.read_blob(agent, study, model)  # now, as a running study prunes it
    folder, calibration, own = None, Calibration(), variant in TRAINED_HERE
    if own or (request.recalibrate and await _validates(agent, study)):
        folder = await scoring.results_of(agent, study, variant, model, progress)
    if folder:
        calibration = Calibration.model_validate_json((folder / CALIBRATION).read_bytes())
    if own:
        if folder is None:
            raise InputError(f'The cases of "{study.name}" were purged before that model was made.')
        model = scoring.read_scored(folder).model
        weights = memoryview(await asyncio.to_thread((folder / MODEL).read_bytes))
    about = About(
        study=study.id,
        round=number,
        model_id=model,
        variant=variant,
        settings=study.plan.settings,
        calibration=calibration,
    )
    agent.auditor.note("exported or used a model", study.id, model=model, variant=variant)
    await asyncio.to_thread(write_model, study.plan, about, fixed, weights, request.out)
    return describe_study(agent, study) | {"rounds_done": number, "model_id": model}


async def score(agent: Agent, request: requests.Score, progress: Progress) -> None:
    study = agent.site.ledger.find_study(request.study)
    _, model = scoring.shared_model(agent, study, "federated")
    await scoring.results_of(agent, study, "federated", model, progress)


async def report(agent: Agent, request: requests.Report, progress: Progress) -> dict[str, Any]:
    study = agent.site.ledger.find_study(request.study)
    number, model = scoring.shared_model(agent, study, "federated")
    results: dict[Variant, Path] = {}
    over = scoring.is_over(agent, study)
    if over and (folder := await scoring.results_of(agent, study, "federated", model, progress)):
        results["federated"] = folder
        compare = request.compare and study.approved[agent.site.id].samples
        for variant in TRAINED_HERE if compare and (folder / TEST).exists() else ():
            if other := await scoring.results_of(agent, study, variant, model, progress):
                results[variant] = other
    here = agent.home.db.config.name
    subject = f"The study's result, as seen at {here}."
    if not over:
        subject = f"After round {number} of {study.last_round}, as seen at {here}."
        subject += " Test patients are scored only at the end."
    columns = "round", "seconds", "train_seconds", "update_bytes"
    sites = [site for site, approval in study.approved.items() if approval.fingerprint]
    job = WriteReport(
        plan=study.plan,
        subject=subject,
        model=model,
        results=results,
        sites=[
            _curves(agent, study, s, model, results) for s in sorted(sites, key=agent.roster.label)
        ],
        rounds=[tuple(entry[column] for column in columns) for entry in own_rounds(agent, study)],
        out=request.out,
    )
    written = await agent.worker.run(job, progress)
    return {"study": study.name, "model_id": model, "out": str(request.out), **written}


def _curves(
    agent: Agent, study: Study, site: SiteId, model: BlobId, results: dict[Variant, Path]
) -> SiteResults:
    scores, own = study.scores[model].get(site), site == agent.site.id
    said = scoring.read_scored(results["federated"]) if own and results else scores
    validation = {n: of[site] for n, of in sorted(study.validation.items()) if site in of}
    if said and said.validation:
        validation[study.last_round] = said.validation
    private = study.plan.settings.privacy.private
    losses = {n: of[site].body.loss for n, of in sorted(study.rounds.items()) if site in of}
    return SiteResults(
        name=agent.roster.label(site),
        summary=said.summary if said else None,
        loss={n: loss for n, loss in losses.items() if loss is not None},
        validation=validation,
        traffic=agent.home.db.traffic(study.id) if own else None,
        spent=agent.budget.privacy_ledger.spent(study) if own and private else None,
        attacks=agent.home.db.spending.attacks(study.id) if own else {},
    )


async def _validates(agent: Agent, study: Study) -> bool:
    """Otherwise there is nothing to recalibrate on, and no need to start the worker."""
    from peerward_agent.imaging.cases import Cases

    path = agent.home.cases(study.id)
    return not path.exists() or bool((await asyncio.to_thread(Cases.load, path)).part("validation"))
