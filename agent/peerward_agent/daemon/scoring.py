"""Has this site's models scored on its own patients, once each, and shares the result's scores."""

import asyncio
import json
import logging
import math
import shutil
import time
from pathlib import Path

from peerward_agent.daemon.agent import Agent
from peerward_agent.files import describe, flush
from peerward_agent.jobs.score_requests import SCORED, Scored, ScoreModel
from peerward_agent.progress import Progress, silent
from peerward_agent.store.blobs import SpoiltError
from peerward_agent.variants import TRAINED_HERE, Variant
from peerward_protocol import events
from peerward_protocol.best_round import improves
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.records import Scores
from peerward_protocol.study import Study
from peerward_protocol.values import BlobId, SiteId, StudyId, digest

log = logging.getLogger("peerward")

LOOK_EVERY = 0.25
TRY_AGAIN_AFTER = 60.0


def shared_model(agent: Agent, study: Study, variant: Variant) -> tuple[int, BlobId]:
    """The round and the id of the study's model that the variant is, or goes with."""
    position = agent.home.db.positions().get(study.id)
    if position is None:
        raise InputError(f'"{study.name}" has not finished a round at this site, so has no model.')
    if variant != "best":
        return position.round - 1, position.base
    if (best := position.best) is None:
        raise InputError(f'No site has shared validation scores in "{study.name}", to choose by.')
    if improves(study.validation_of_result(position.base), study.validation[best.round]):
        return position.round - 1, position.base
    return best.round, best.model


def is_over(agent: Agent, study: Study) -> bool:
    agent.take_stock()
    return study.id in agent.site.parts and agent.site.parts[study.id].rounds.done


async def results_of(
    agent: Agent, study: Study, variant: Variant, model: BlobId, progress: Progress
) -> Path | None:
    """The folder that `ScoreModel` filled. None where the site has no cases, or has purged them.

    Test patients are scored only once the study is over, so that they can steer nothing.
    """
    over = is_over(agent, study) and shared_model(agent, study, variant)[1] == model
    if variant in TRAINED_HERE and not (over and study.approved[agent.site.id].samples):
        raise InputError(
            f'The model "{variant}" is made once the study is done, at a site that trained in it.'
        )
    config, cases = agent.home.db.config, agent.home.cases(study.id)
    test, kept = over and variant != "best", agent.home.results(study.id)
    prefix = f"{variant}-{model[:16]}-{'final' if test else 'interim'}"
    if not cases.exists():
        return next(kept.glob(f"{prefix}-*"), None)
    # Cases that were replaced or withdrawn since must leave the scores too.
    data = (
        await asyncio.to_thread(cases.read_bytes) + repr(sorted(config.excluded_patients)).encode()
    )
    folder = kept / f"{prefix}-{digest(data)[:16]}"
    start = await (_first(agent, study) if variant == "alone" else read_blob(agent, study, model))
    async with agent.scoring:
        if folder.exists():
            return folder
        await read_blob(agent, study, study.plan.fixed.id)
        with agent.home.scratch() as scratch:
            (draft := scratch / "results").mkdir()
            if start is not None:  # a copy, since a running study prunes its models
                await asyncio.to_thread((scratch / "start").write_bytes, start)
            job = ScoreModel(
                plan=study.plan,
                variant=variant,
                fixed=agent.home.blobs(study.id).path(study.plan.fixed.id),
                start=None if start is None else scratch / "start",
                cases=cases,
                excluded_images=json.loads(agent.home.exclusions(study.id).read_bytes()),
                excluded_patients=config.excluded_patients,
                minimum_patients=config.minimum_patients,
                test=test,
                folder=draft,
            )
            await agent.worker.run(job, progress)
            for path in draft.iterdir():
                await asyncio.to_thread(flush, path)
            if attack := read_scored(draft).attack:
                agent.home.db.spending.note_attack(study.id, study.last_round, attack)
            for stale in kept.glob(f"{variant}-*"):
                shutil.rmtree(stale)
            return draft.rename(folder)


def read_scored(folder: Path) -> Scored:
    return Scored.model_validate_json((folder / SCORED).read_bytes())


async def read_blob(agent: Agent, study: Study, blob: BlobId) -> memoryview:
    try:
        return await asyncio.to_thread(agent.home.blobs(study.id).read, blob)
    except SpoiltError:
        agent.feed(events.BlobSpoilt(study.id, blob))
        raise


async def _first(agent: Agent, study: Study) -> memoryview | None:
    """An amendment's first model has been trained by the others already."""
    while study.plan.follows in agent.site.ledger.studies:
        study = agent.site.ledger.studies[study.plan.follows]
    if study.plan.follows or study.plan.first_model not in agent.home.blobs(study.id).held():
        return None
    return await read_blob(agent, study, study.plan.first_model)


def yet_to_score(agent: Agent, study: Study) -> list[SiteId]:
    """The sites with patients that are here, and have not said how the result does on them."""
    part, me = agent.site.parts[study.id], agent.site.id
    privacy = study.plan.settings.privacy
    if privacy.private:  # nobody says, but this site's own audit is still to be done
        audited = any(agent.home.results(study.id).glob("federated-*-final-*"))
        return [me] if agent.home.cases(study.id).exists() and not audited else []
    silent_sites = study.members - study.scores[part.rounds.position.base].keys()
    return [
        site
        for site in silent_sites
        if study.approved[site].fingerprint
        and (agent.home.cases(study.id).exists() if site == me else part.attendance.alive(site))
    ]


async def share_scores(agent: Agent) -> None:
    """A result may stay unshared, for a fault or for too few patients, so each is tried seldom."""
    tried: dict[tuple[StudyId, BlobId], float] = {}
    while True:
        await asyncio.sleep(LOOK_EVERY)
        for part in list(agent.site.parts.values()):
            study, result = part.study, (part.study.id, part.rounds.position.base)
            rested = time.monotonic() >= tried.get(result, -math.inf) + TRY_AGAIN_AFTER
            if part.rounds.state != "done" or not rested or agent.site.closure(study):
                continue
            try:
                if agent.site.id in yet_to_score(agent, study):
                    await _share(agent, study)
            except (PeerwardError, OSError) as error:
                reason = describe(error)
                log.warning("Scoring %s failed, and will be tried again: %s", study.name, reason)
            tried[result] = time.monotonic()


async def _share(agent: Agent, study: Study) -> None:
    _, model = shared_model(agent, study, "federated")
    folder = await results_of(agent, study, "federated", model, silent)
    if study.plan.settings.privacy.private:
        return
    agent.budget.hold_to_policy(study.plan.settings, trains=False)
    if folder and (scored := read_scored(folder)).summary and not agent.site.closure(study):
        scores = Scores(
            study=study.id, model=scored.model, validation=scored.validation, summary=scored.summary
        )
        agent.feed(events.Decided(scores, scored.patients))
