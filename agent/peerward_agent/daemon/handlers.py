"""Each request's handler. They are the same whether or not a daemon is running."""

from collections.abc import Awaitable, Callable
from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon import doctor, governance, membership, studies, views
from peerward_agent.daemon.agent import Agent
from peerward_agent.files import describe
from peerward_agent.progress import Progress
from peerward_protocol.errors import PeerwardError

_HANDLERS: dict[type[requests.Request], Callable[[Agent, Any, Progress], Awaitable[Any]]] = {
    requests.Status: views.status,
    requests.Doctor: doctor.examine,
    requests.Invite: membership.invite,
    requests.Join: membership.join,
    requests.AddAddress: membership.add_address,
    requests.Rehearse: studies.rehearse,
    requests.WarmUp: studies.warm_up,
    requests.Propose: studies.propose,
    requests.Show: studies.show,
    requests.Review: studies.review,
    requests.Approve: studies.approve,
    requests.Decline: studies.decline,
    requests.Export: studies.export,
    requests.Exclude: governance.exclude,
    requests.Leave: governance.leave,
    requests.Pause: governance.pause,
    requests.Amend: governance.amend,
    requests.Purge: governance.purge,
    requests.RemovePeer: governance.remove_peer,
}


async def answer(agent: Agent, request: requests.Request, progress: Progress) -> Any:
    try:
        return await _HANDLERS[type(request)](agent, request, progress)
    except OSError as error:
        raise PeerwardError(describe(error)) from error
