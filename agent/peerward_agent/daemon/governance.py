"""Requests that take something back: a patient, a study, a peer."""

import asyncio
import secrets
import shutil
from collections.abc import Set
from pathlib import Path
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.decisions import find_listed
from peerward_agent.daemon.membership import find_peer
from peerward_agent.daemon.proposals import check_sites, sign_plan
from peerward_agent.daemon.views import CLOSURES, describe_study
from peerward_agent.files import replacing
from peerward_agent.jobs.score_requests import TEST
from peerward_agent.places import cache_folder
from peerward_agent.progress import Progress
from peerward_protocol import events
from peerward_protocol.errors import InputError
from peerward_protocol.plan import Plan
from peerward_protocol.records import Decline
from peerward_protocol.secure.amendments import refuse_repeat
from peerward_protocol.study import Study
from peerward_protocol.values import SiteId

NEXT_ROUND_WITHIN = 15.0


async def exclude(agent: Agent, request: requests.Exclude, progress: Progress) -> dict[str, Any]:
    """An id that no study has is kept too, for data that is approved later."""
    from peerward_agent.imaging.cases import Cases

    def count_cases() -> dict[str, int]:
        studies = [Cases.load(path) for path in paths if path.exists()]
        return {
            patient: sum(len(cases) - len(cases.without_patients([patient])) for cases in studies)
            for patient in request.patients
        }

    excluded = agent.home.db.config.excluded_patients | set(request.patients)
    agent.home.db.configure(excluded_patients=excluded)
    agent.auditor.note("excluded", patients=len(request.patients))
    paths = [agent.home.cases(study) for study in agent.site.ledger.studies]
    return {"cases": await asyncio.to_thread(count_cases), "excluded": len(excluded)}


async def pause(agent: Agent, request: requests.Pause, progress: Progress) -> dict[str, Any]:
    study, paused = _taking_part_in(agent, request.study), agent.home.db.config.paused
    if (closure := agent.site.closure(study)) and closure != "paused" and not request.paused:
        raise InputError(f'"{study.name}" cannot be resumed. {CLOSURES[closure][1]}')
    agent.restrict(paused=paused | {study.id} if request.paused else paused - {study.id})
    agent.auditor.note("paused" if request.paused else "resumed", study.id)
    return describe_study(agent, study)


async def leave(agent: Agent, request: requests.Leave, progress: Progress) -> dict[str, Any]:
    study = _taking_part_in(agent, request.study)
    if agent.site.has_recalled(study):
        agent.home.db.spending.close(study.id, study.id)
    agent.feed(events.Decided(Decline(study=study.id)))
    return describe_study(agent, study)


async def amend(agent: Agent, request: requests.Amend, progress: Progress) -> dict[str, Any]:
    studies = agent.site.ledger.studies.values()
    successor = next((study for study in studies if study.plan.nonce == request.nonce), None)
    if successor is None:
        study = _taking_part_in(agent, request.study)
        sites = study.remaining - agent.roster.removed
        sites |= {find_peer(agent, name) for name in request.add}
        sites -= {find_peer(agent, name) for name in request.drop}
        successor = await _propose_successor(agent, study, sites, request.nonce)
    return describe_study(agent, successor)


async def remove_peer(
    agent: Agent, request: requests.RemovePeer, progress: Progress
) -> dict[str, Any]:
    """Local, and with no vote. Each study that it stops is proposed again without the peer."""
    peer, ledger = find_peer(agent, request.peer), agent.site.ledger
    name, removed = agent.roster.label(peer), agent.home.db.config.removed | {peer}
    agent.restrict(removed=removed)
    agent.auditor.note("removed", peer=agent.auditor.named(peer))
    if agent.links:
        agent.links.cut(agent.roster.cards[peer].curve)
    studies = {}
    for study in list(ledger.studies.values()):
        if agent.site.closure(study) != "removal" or agent.site.id in study.finals:
            continue
        sites = study.remaining - removed
        try:
            if any(peer not in other.plan.sites for other in ledger.successors(study)):
                raise InputError("Another site has proposed to go on without it: approve that.")
            await _propose_successor(agent, study, sites, secrets.token_hex(32))
            studies[study.name] = "Proposed again without it, for the others to approve."
        except InputError as error:
            studies[study.name] = f"Paused. {error}"
    return {"removed": name, "studies": studies}


async def purge(agent: Agent, request: requests.Purge, progress: Progress) -> dict[str, Any]:
    """Delete what a finished study holds of patients. Its records and its model stay."""
    from peerward_agent.imaging.cases import Cases

    def image_folders(cases: Path) -> set[Path]:
        return {Path(c.pixel_file).parent for c in Cases.load(cases)} if cases.exists() else set()

    study = await find_listed(agent, request.study)
    shown = describe_study(agent, study)
    if shown["state"] not in ("done", "left") and not study.abandoned:
        raise InputError(f'"{study.name}" is not over here. Leave it first, or let it finish.')
    family = [study]
    while earlier := agent.site.ledger.studies.get(family[-1].plan.follows or ""):
        if agent.site.ledger.replacement(earlier) is not family[-1]:
            break
        family.append(earlier)
    folders = {s: image_folders(agent.home.cases(s.id)) for s in agent.site.ledger.studies.values()}
    own = {folder for each in family for folder in folders[each]}
    sharing = [other for other in folders if other not in family and folders[other] & own]
    in_use = {folder.name for other in folders if other not in family for folder in folders[other]}
    # Checking data, for this study or to decline it, also leaves images in the cache.
    for path in cache_folder(agent.home.folder).iterdir():
        if path.suffix == ".png":
            path.unlink()
        elif path.is_dir() and path.name not in in_use:
            await asyncio.to_thread(shutil.rmtree, path)
    for each in family:
        agent.home.cases(each.id).unlink(missing_ok=True)
        agent.home.blobs(each.id).delete_residuals()
        for predictions in agent.home.results(each.id).glob(f"*/{TEST}"):
            predictions.unlink()
    agent.auditor.note("purged its cases and images", study.id)
    return shown | {"images_kept_for": sorted({other.name for other in sharing})}


def _taking_part_in(agent: Agent, name: str) -> Study:
    """By name, the study that this site is in, and not an amendment that it has yet to approve."""
    ledger = agent.site.ledger
    study = ledger.find_study(name)
    if agent.site.id not in study.approved and study.plan.follows in ledger.studies:
        study = ledger.studies[study.plan.follows]
    if agent.site.id not in study.approved:
        raise InputError(f'This site has not approved "{study.name}".')
    return study


async def _propose_successor(agent: Agent, study: Study, sites: Set[SiteId], nonce: str) -> Study:
    """A masked study is held meanwhile, so that no round is summed twice."""
    if not study.masked:
        return await _sign_successor(agent, study, sites, nonce)
    clock, part = asyncio.get_running_loop().time, agent.site.parts.get(study.id)
    deadline = clock() + NEXT_ROUND_WITHIN
    # Before its update is out, the others wait for this site, and so hear of the plan in time.
    while part and study.has_signed(agent.site.id, part.rounds.position.round):
        if clock() > deadline or agent.links is None:
            break
        await asyncio.sleep(0.02)
    agent.briefly_paused.append(study.id)
    agent.restrict()
    try:
        return await _sign_successor(agent, study, sites, nonce)
    finally:
        agent.briefly_paused.remove(study.id)
        agent.restrict()


async def _sign_successor(agent: Agent, study: Study, sites: Set[SiteId], nonce: str) -> Study:
    """It is approved here on the terms and the data of the study that it follows."""
    if (closure := agent.site.closure(study)) in ("left", "amended", "expired"):
        raise InputError(f'"{study.name}" cannot be amended. {CLOSURES[closure][1]}')
    position = agent.home.db.positions().get(study.id)
    if position and position.round > study.last_round:
        raise InputError(f'"{study.name}" has no round left.')
    changes: dict[str, Any] = {"follows": study.id, "nonce": nonce}
    test_only = tuple(site for site in study.plan.test_only if site in sites)
    check_sites(sites - set(test_only), study.plan.settings)
    changes |= {"sites": tuple(sorted(sites)), "test_only": test_only}
    if position:
        changes |= {"first_model": position.base, "first_round": position.round}
    plan, blobs = Plan(**dict(study.plan) | changes), agent.home.blobs(study.id)
    refuse_repeat(agent.site.ledger, plan)
    if not {plan.first_model, plan.fixed.id} <= blobs.held():
        raise InputError(f'This site does not have the model of "{study.name}" yet.')
    with agent.home.scratch() as folder:
        for blob in plan.first_model, plan.fixed.id:
            await asyncio.to_thread((folder / blob).write_bytes, blobs.read(blob))
        successor = await sign_plan(agent, plan, folder)
    for file in (
        (agent.home.exclusions, agent.home.cases) if agent.home.cases(study.id).exists() else ()
    ):
        with replacing(file(successor.id), private=True) as path:
            path.write_bytes(file(study.id).read_bytes())
    approval = study.approved[agent.site.id].model_copy(update={"study": successor.id})
    agent.budget.hand_over(successor)
    agent.feed(events.Decided(approval, agent.site.minimum_patients))  # as when first approved
    return successor
