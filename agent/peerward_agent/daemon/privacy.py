"""Requests about privacy: what protects a study, the ledger, and the site's policy."""

import math
from dataclasses import asdict
from typing import Any

from pydantic import ValidationError

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.progress import Progress
from peerward_protocol.errors import InputError
from peerward_protocol.protection import protection
from peerward_protocol.settings import StudySettings
from peerward_protocol.study import Study
from peerward_protocol.values import StudyId

_MINIMUM = "minimum_patients"


def describe_protection(
    agent: Agent, settings: StudySettings, study: Study | None
) -> dict[str, Any]:
    privacy = settings.privacy
    spent = agent.budget.privacy_ledger.spent(study) if study and privacy.private else None
    return asdict(protection(privacy)) | {"epsilon": privacy.epsilon, "spent": spent}


async def show(agent: Agent, request: requests.ShowPrivacy, progress: Progress) -> dict[str, Any]:
    ledger, studies = agent.budget.privacy_ledger, agent.site.ledger.studies
    asked = None if request.patient is None else [agent.budget.pseudonym(request.patient)]
    totals, recovered = ledger.totals(asked), ledger.recovered()
    spent = {study: ledger.spent(studies[study]) for study in recovered.union(*totals)}

    def row(study: StudyId) -> dict[str, Any]:
        privacy = studies[study].plan.settings.privacy
        return {
            "name": studies[study].name,
            "id": study,
            "level": privacy.level,
            "epsilon": privacy.epsilon,
            "delta": privacy.delta if privacy.private else None,
            "spent": spent[study] if privacy.private else None,
            "patients": sum(count for among, count in totals.items() if study in among),
            "recovered": study in recovered,
        }

    def sum_of(among: frozenset[StudyId]) -> float:
        return sum(spent[study] for study in among if math.isfinite(spent[study]))

    exposed = (count for among, count in totals.items() if math.inf in map(spent.get, among))
    reply = {
        "policy": _policy(agent),
        "studies": sorted(map(row, spent), key=lambda study: (study["name"], study["id"])),
        "patients": sum(count for among, count in totals.items() if among),
        "most_spent": max(map(sum_of, [*totals, frozenset(recovered)])),
        "without_noise": sum(exposed),
    }
    if request.study is None:
        return reply
    study = agent.site.ledger.find_study(request.study)
    audit = [
        {"round": number, **attack.model_dump(), "leaks": attack.leaks}
        for number, attack in agent.home.db.spending.attacks(study.id).items()
    ]
    about = {"name": study.name, "id": study.id, "audit": audit}
    return reply | {"study": about | describe_protection(agent, study.plan.settings, study)}


async def set_policy(
    agent: Agent, request: requests.SetPolicy, progress: Progress
) -> dict[str, Any]:
    """It holds from each study's next round on."""
    policy = _policy(agent) | request.changes
    minimum = policy.pop(_MINIMUM)
    try:
        agent.home.db.configure(policy=policy, minimum_patients=minimum)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][-1]}: {problem['msg']}.") from error
    agent.site.minimum_patients = agent.home.db.config.minimum_patients
    if request.changes:
        agent.auditor.note("changed its privacy policy", policy=_policy(agent))
    return _policy(agent)


def _policy(agent: Agent) -> dict[str, Any]:
    config = agent.home.db.config
    return config.policy.model_dump() | {_MINIMUM: config.minimum_patients}
