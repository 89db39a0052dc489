"""Each request's handler. They are the same whether or not a daemon is running."""

from collections.abc import Awaitable, Callable
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon import (
    audit,
    data_checks,
    decisions,
    doctor,
    following,
    governance,
    lifetime,
    local_results,
    membership,
    privacy,
    proposals,
    results,
    views,
)
from peerward_agent.daemon.agent import Agent
from peerward_agent.files import describe
from peerward_agent.progress import Progress
from peerward_protocol.errors import PeerwardError

_HANDLERS: dict[type[requests.Request], Callable[[Agent, Any, Progress], Awaitable[Any]]] = {
    requests.Status: views.status,
    requests.Stop: lifetime.stop,
    requests.Doctor: doctor.examine,
    requests.Invite: membership.invite,
    requests.Join: membership.join,
    requests.AddAddress: membership.add_address,
    requests.ListColumns: data_checks.list_columns,
    requests.CheckData: data_checks.check,
    requests.EstimateTime: data_checks.estimate_time,
    requests.Rehearse: proposals.rehearse,
    requests.WarmUp: proposals.warm_up,
    requests.Propose: proposals.propose,
    requests.Show: views.show,
    requests.Follow: following.follow,
    requests.Review: decisions.review,
    requests.Approve: decisions.approve,
    requests.Decline: decisions.decline,
    requests.Export: results.export,
    requests.Score: results.score,
    requests.Results: local_results.show,
    requests.Report: results.report,
    requests.Exclude: governance.exclude,
    requests.Leave: governance.leave,
    requests.Pause: governance.pause,
    requests.Amend: governance.amend,
    requests.Purge: governance.purge,
    requests.RemovePeer: governance.remove_peer,
    requests.ShowPrivacy: privacy.show,
    requests.SetPolicy: privacy.set_policy,
    requests.ShowAudit: audit.show,
    requests.VerifyAudit: audit.verify,
}
_ONLY_READ = (
    requests.Status
    | requests.Stop
    | requests.Follow
    | requests.ListColumns
    | requests.Doctor
    | requests.Show
    | requests.ShowAudit
    | requests.VerifyAudit
    | requests.ShowPrivacy
)


def rounds_needed(request: requests.Request) -> int | None:
    """Of how many of each study's last rounds the answer needs the peers' records. None is all."""
    if isinstance(request, requests.Show):
        return request.last
    brief = requests.Status | requests.ShowAudit | requests.VerifyAudit | requests.ShowPrivacy
    return 0 if isinstance(request, brief) else None


async def answer(agent: Agent, request: requests.Request, progress: Progress) -> Any:
    writes = not isinstance(request, _ONLY_READ)
    if writes and agent.disk_trouble:
        raise PeerwardError(f"{agent.disk_trouble} Make room on that disk, and try again.")
    try:
        result = await _HANDLERS[type(request)](agent, request, progress)
    except OSError as error:
        raise PeerwardError(describe(error)) from error
    if writes and agent.disk_trouble:
        raise PeerwardError(
            f"{agent.disk_trouble} If you make room while the daemon runs, this still takes effect."
        )
    return result
