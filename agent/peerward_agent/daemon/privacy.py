"""Requests about privacy: what protects a study, the ledger, and the site's policy."""

from typing import Any

from peerward_agent.control import requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.progress import Progress
from peerward_protocol.settings import StudySettings
from peerward_protocol.study import Study


def describe_protection(agent: Agent, settings: StudySettings, study: Study | None) -> Any:
    return {"summary": "", "protects": [], "does_not": [], "epsilon": None, "spent": None}


async def show(agent: Agent, request: requests.ShowPrivacy, progress: Progress) -> Any:
    raise NotImplementedError


async def set_policy(agent: Agent, request: requests.SetPolicy, progress: Progress) -> Any:
    raise NotImplementedError
