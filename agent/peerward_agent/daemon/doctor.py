"""Why a peer cannot be reached."""

from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.progress import Progress


async def examine(agent: Agent, request: requests.Doctor, progress: Progress) -> dict[str, Any]:
    raise NotImplementedError
