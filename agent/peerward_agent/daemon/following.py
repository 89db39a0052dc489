"""A study as it runs, cheap enough to ask for every second."""

from typing import Any, Literal

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.daemon.views import decision_of, summarise_study
from peerward_agent.progress import Progress
from peerward_protocol.study import Study
from peerward_protocol.values import SiteId

TIMED_ROUNDS = 5

Doing = Literal[
    "unknown", "undecided", "declined", "left", "finished", "away", "testing", "relaying", "ready",
    "stalled", "sent", "training", "resting",
]  # fmt: skip


async def follow(agent: Agent, request: requests.Follow, progress: Progress) -> dict[str, Any]:
    """`earlier` counts the points before `since`. A client with another count has missed some."""
    agent.take_stock()
    study, history = agent.site.ledger.find_study(request.study), []
    summary = summarise_study(agent, study)
    final = study.validation_of_result(summary["model_id"]) if summary["state"] == "done" else {}
    earlier = 0
    for number in range(study.plan.first_round, study.newest_round + 1):
        updates = study.rounds.get(number, {})
        scored = study.validation.get(number) or (final if number == summary["rounds_done"] else {})
        points = len(updates) + len(scored)
        if number < request.since:
            earlier += points
            continue
        loss = {site[:12]: update.body.loss for site, update in updates.items()}
        auc = {site[:12]: scores.auc for site, scores in scored.items()}
        history.append({"round": number, "points": points, "loss": loss, "auc": auc})
    timed = agent.home.db.seconds(study.id)
    sent, received = agent.home.db.traffic(study.id) or (0, 0)
    sites = [_describe(agent, study, site, summary) for site in study.plan.sites]
    return summary | {
        "sites": sorted(sites, key=lambda site: (not site["own"], site["name"])),
        "settings": study.plan.settings.model_dump(mode="json"),
        "history": history,
        "earlier": earlier,
        "round_seconds": timed[-TIMED_ROUNDS:],
        "seconds": sum(timed),
        "bytes_sent": sent + agent.study_work.traffic[study.id, "sent"],
        "bytes_received": received + agent.study_work.traffic[study.id, "received"],
    }


def _describe(agent: Agent, study: Study, site: SiteId, summary: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": agent.roster.label(site),
        "key": site[:12],
        "own": site == agent.site.id,
        "doing": _doing(agent, study, site, summary),
        "complaint": agent.complaints.get(site),
    }


def _doing(agent: Agent, study: Study, site: SiteId, summary: dict[str, Any]) -> Doing:
    part, own = agent.site.parts.get(study.id), site == agent.site.id
    if (decision := decision_of(agent, study, site)) != "approved":
        return decision
    if site in study.finals or summary["state"] == "done":
        return "finished"
    if summary["closure"]:  # this site then hears nothing of the study
        return "resting" if own else "unknown"
    if part is None or study.undecided:
        return "ready"
    said = part.attendance.latest.get(site)
    if not (own or agent.site.linked(site) or (said and part.attendance.alive(site))):
        return "away"
    if site not in study.trainers:
        return "testing" if study.approved[site].fingerprint else "relaying"
    if summary["state"] == "failed" if own else said and said.body.stalled:
        return "stalled"
    return "sent" if study.has_signed(site, summary["round"]) else "training"
