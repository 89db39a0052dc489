"""Being the site for a while: under the home folder's lock, in an event loop of its own."""

import asyncio
import sqlite3
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from peerward_agent.control import rendezvous, requests
from peerward_agent.daemon.agent import Agent
from peerward_agent.progress import Progress
from peerward_agent.store.home import Home
from peerward_protocol.errors import PeerwardError

T = TypeVar("T")
ANSWER_LEAVES_WITHIN = 0.2


def as_site(
    folder: Path,
    work: Callable[[Agent], Awaitable[T]],
    threads: int | None = None,
    last_rounds: int | None = None,
) -> T:
    """The caller holds the lock."""

    async def main() -> T:
        home = Home(folder)
        try:
            agent = Agent(home, threads, last_rounds)
            try:
                return await work(agent)
            finally:
                rendezvous.withdraw(folder)
                await agent.close()
        finally:
            home.db.close()

    # ZeroMQ cannot use the loop that is Windows' default.
    factory = asyncio.SelectorEventLoop if sys.platform == "win32" else None
    try:
        with asyncio.Runner(loop_factory=factory) as runner:
            return runner.run(main())
    except sqlite3.Error as error:
        raise PeerwardError(
            f"The site's database in {folder} cannot be used: {error}. Check that the disk has"
            " room. If the file is damaged, restore the folder from a backup."
        ) from error


async def stop(agent: Agent, request: requests.Stop, progress: Progress) -> None:
    asyncio.get_running_loop().call_later(ANSWER_LEAVES_WITHIN, agent.stop)
