"""A site's state as JSON, for `status`, `study show` and the harness."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, get_args

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.membership import addresses_of_peer
from peerward_agent.daemon.privacy import describe_protection
from peerward_agent.progress import Progress
from peerward_protocol.disclosure import what_leaves
from peerward_protocol.effects import Outcome
from peerward_protocol.rounds import State
from peerward_protocol.settings import StudySettings
from peerward_protocol.site import Closure
from peerward_protocol.study import Fault, Study
from peerward_protocol.values import SiteId

Decision = Literal["unknown", "undecided", "approved", "declined", "left"]

CLOSURES: dict[Closure, tuple[State, str]] = {
    "left": ("left", "This site has left it."),
    "amended": ("left", "It goes on as the amendment that this site approved."),
    "expired": ("left", "The end date of this site's approval has passed."),
    "removal": ("paused", "It has a site that this one removed. Go on with `study amend`."),
    "paused": ("paused", "Go on with `peerward study resume`."),
    "disk": ("failed", "It goes on by itself once the disk has room."),
}
_TALLIED: tuple[Outcome, ...] = ("mixed", "late", "clipped", "abstained", "void")


async def status(agent: Agent, request: requests.Status, progress: Progress) -> dict[str, Any]:
    return describe_site(agent)


def describe_site(agent: Agent) -> dict[str, Any]:
    agent.take_stock()
    config, links = agent.home.db.config, agent.links
    peers = [_describe_peer(agent, peer) for peer in agent.roster.peers]
    return {
        "name": config.name,
        "id": agent.site.id,
        "running": links is not None,
        "listen": config.listen,
        "bytes_sent": links.sent - agent.first_model_bytes["sent"] if links else 0,
        "bytes_received": links.received - agent.first_model_bytes["received"] if links else 0,
        "peers": sorted(peers, key=lambda peer: peer["name"]),
        "studies": [summarise_study(agent, study) for study in agent.site.ledger.studies.values()],
    }


def summarise_study(agent: Agent, study: Study) -> dict[str, Any]:
    state, detail, waiting_for = _standing(agent, study)
    part = agent.site.parts.get(study.id)
    done = part.rounds.position.round - 1 if part else 0
    model = part.rounds.position.base if part and done else None
    return {
        "name": study.name,
        "id": study.id,
        "state": state,
        "detail": detail,
        "closure": agent.site.closure(study),
        "proposer": agent.roster.label(study.proposer),
        "decision": decision_of(agent, study, agent.site.id),
        "classes": study.plan.settings.classes,
        "round": min(done + 1, study.last_round) if part and not study.undecided else 0,
        "rounds": study.last_round,
        "rounds_done": done,
        "model_id": model,
        "sites_scored": len(study.scores.get(model or "", ())),
        "waiting_for": sorted(map(agent.roster.label, waiting_for)),
        "activity": agent.study_work.activity.get(study.id),
        "participation": _participation(agent, study),
        "privacy": describe_protection(agent, study.plan.settings, study),
    }


def _participation(agent: Agent, study: Study) -> list[dict[str, Any]]:
    """For each site, in how many of the rounds that this site mixed it fared how."""
    rows = [
        {"name": agent.roster.label(site)}
        | {outcome: counts.get(outcome, 0) for outcome in _TALLIED}
        | {"dropped": {fault: counts[fault] for fault in get_args(Fault) if fault in counts}}
        for site, counts in agent.home.db.outcomes(study.id).items()
    ]
    return sorted(rows, key=lambda row: str(row["name"]))


def describe_study(agent: Agent, study: Study) -> dict[str, Any]:
    agent.take_stock()
    decisions = {site: decision_of(agent, study, site) for site in study.plan.sites}
    plan = describe_plan(
        agent, study.plan.settings, study.proposer, decisions, study.plan.test_only
    )
    for site in plan["sites"]:
        if approval := study.approved.get(site["id"]):
            site |= {"samples": approval.samples, "fingerprint": approval.fingerprint}
            site |= approval.terms.model_dump()
    details = {
        "follows": study.plan.follows,
        "first_round": study.plan.first_round,
        "dense_bytes": study.plan.layout.dense_bytes,
    }
    return plan | summarise_study(agent, study) | details


async def show(agent: Agent, request: requests.Show, progress: Progress) -> dict[str, Any]:
    study = agent.site.ledger.find_study(request.study)
    history = [_describe_round(agent, study, e) for e in own_rounds(agent, study, request.last)]
    return describe_study(agent, study) | {"history": history}


def own_rounds(agent: Agent, study: Study, last: int | None = None) -> list[dict[str, Any]]:
    history = agent.home.db.history(study.id, last)
    for entry in history:
        own = study.rounds.get(entry["round"], {}).get(agent.site.id)
        entry["update_bytes"] = own.body.delta.size if own else None
    return history


def _describe_round(agent: Agent, study: Study, entry: dict[str, Any]) -> dict[str, Any]:
    label, updates = agent.roster.label, study.rounds.get(entry["round"], {})
    scored = study.validation.get(entry["round"]) or study.validation_of_result(entry["model_id"])
    return entry | {
        "loss": {label(s): u.body.loss for s, u in updates.items() if u.body.loss is not None},
        "validation": {label(site): dict(scores) for site, scores in scored.items()},
    }


def describe_plan(
    agent: Agent,
    settings: StudySettings,
    proposer: SiteId,
    decisions: Mapping[SiteId, str],
    test_only: Collection[SiteId],
) -> dict[str, Any]:
    sites = [
        {
            "name": agent.roster.label(site),
            "id": site,
            "decision": decision,
            "test_only": site in test_only,
        }
        for site, decision in decisions.items()
    ]
    return {
        "name": settings.name,
        "proposer": agent.roster.label(proposer),
        "settings": settings.model_dump(mode="json"),
        "sites": sorted(sites, key=lambda site: site["name"]),
        "leaves": what_leaves(settings),
        "privacy": describe_protection(agent, settings, None),
    }


def _standing(agent: Agent, study: Study) -> tuple[State, str | None, Iterable[SiteId]]:
    me, part = agent.site.id, agent.site.parts.get(study.id)
    if not study.lists(me):
        return "proposed", "The plan does not list this site.", []
    if me in study.declined and part is None:
        return "left", "This site declined.", []
    if part and part.rounds.done:
        return "done", None, []
    if closure := agent.site.closure(study):
        state, remedy = CLOSURES[closure]
        return state, f"{agent.disk_trouble} {remedy}" if closure == "disk" else remedy, []
    if study.abandoned:
        return "failed", "So many sites declined, left or have no data that no quorum remains.", []
    if part is None:
        return "proposed", "Decide with `peerward study approve` or `decline`.", study.undecided
    if study.undecided:
        return "proposed", None, study.undecided
    if agent.links is None:
        return "waiting", "It goes on when `peerward run` is started.", []
    trouble = part.rounds.trouble or part.supply.trouble
    return (
        part.rounds.state,
        trouble if part.rounds.state == "failed" else part.rounds.why_waiting,
        part.rounds.waiting_for,
    )


def decision_of(agent: Agent, study: Study, site: SiteId) -> Decision:
    if not study.lists(agent.site.id):
        return "unknown"
    if site in study.approved:
        return "left" if site in study.declined else "approved"
    return "declined" if site in study.declined else "undecided"


def _describe_peer(agent: Agent, peer: SiteId) -> dict[str, Any]:
    key, links, online = agent.roster.cards[peer].curve, agent.links, agent.site.linked(peer)
    return {
        "name": agent.roster.label(peer),
        "id": peer,
        "online": online,
        "dialled": links.dialled(key) if links else None,
        "relays": [] if online else sorted(map(agent.roster.label, agent.site.relays(peer))),
        "bytes_sent": links.sent_to[key] if links else 0,
        "bytes_received": links.received_from[key] if links else 0,
        "addresses": addresses_of_peer(agent, peer),
        "complaint": agent.complaints.get(peer),
    }
