"""Real daemons, as processes, on one roster over loopback."""

import math
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from peerward_agent.control import requests
from peerward_agent.control.client import call
from peerward_agent.control.launch import PEERWARD
from peerward_agent.control.rendezvous import NoDaemonError
from peerward_agent.imaging.decoding.decoders import all_cores
from peerward_agent.network.interfaces import free_addresses
from peerward_agent.progress import Progress, silent
from peerward_agent.store.config import Config
from peerward_agent.store.home import create_home
from peerward_protocol.errors import PeerwardError


@dataclass(frozen=True)
class LocalSite:
    name: str
    home: Path
    log: Path
    process: subprocess.Popen[bytes]

    def ask(self, request: requests.Request, progress: Progress = silent) -> Any:
        while self.process.poll() is None:
            try:
                return call(self.home, request, progress)
            except NoDaemonError:
                time.sleep(0.02)
            except PeerwardError as error:
                raise type(error)(f"{self.name}: {error}") from error
        raise PeerwardError(f"{self.name} has stopped. Its log is {self.log}.")


def share_cores(sites: int) -> list[int]:
    """Threads for each site: more threads than cores would spend their time waiting."""
    cores = all_cores()
    return [max(1, cores // sites + (place < cores % sites)) for place in range(sites)]


def share_time(sites: Sequence[LocalSite], cases: Sequence[int]) -> None:
    """Where sites share a core, give each time in proportion to its cases.

    They then end a round together, and no core idles while the largest site finishes. A step of
    niceness is worth a quarter more time.
    """
    if sys.platform != "win32":
        for site, count in zip(sites, cases, strict=True):
            with suppress(psutil.Error):
                for worker in psutil.Process(site.process.pid).children():
                    worker.nice(worker.nice() + round(math.log(max(cases) / count, 1.25)))


@contextmanager
def federation(
    count: int, folder: Path, logs: Path, names: Sequence[str] = ()
) -> Iterator[list[LocalSite]]:
    """Each daemon exits when its standard input closes, so none outlives this process."""
    logs.mkdir(exist_ok=True)
    sites: list[LocalSite] = []
    try:
        for threads, listen in zip(share_cores(count), free_addresses("127.0.0.1"), strict=False):
            name = names[len(sites)] if names else f"site-{len(sites) + 1}"
            home, log = folder / name, logs / f"{name}.log"
            # Nothing leaves the machine, so a small site needs no protecting.
            create_home(home, Config(name=name, listen=listen, minimum_patients=2))
            command = [*PEERWARD, "run", "--home", str(home), "--no-discovery"]
            command += ["--exit-with-stdin", "--threads", str(threads)]
            with log.open("wb") as output:
                process = subprocess.Popen(
                    command,
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    process_group=0,  # Ctrl-C is for the harness, which ends them in order
                )
            sites.append(LocalSite(name, home, log, process))
        for site in sites[1:]:
            site.ask(requests.Join(code=sites[0].ask(requests.Invite())["code"]))
        yield sites
    finally:
        for site in sites:
            assert site.process.stdin is not None
            site.process.stdin.close()
        for site in sites:
            try:
                site.process.wait(10)
            except subprocess.TimeoutExpired:
                site.process.kill()
                site.process.wait()


def at_once(
    calls: Sequence[Callable[[], Any]], meanwhile: Callable[[], Any] = lambda: None
) -> list[Any]:
    """The results of the calls, then of `meanwhile`, which runs in this thread and gets Ctrl-C.

    The first error is raised without waiting: the other calls end with their daemons.
    """
    pool = ThreadPoolExecutor(len(calls))
    futures = [pool.submit(each) for each in calls]
    pool.shutdown(wait=False)
    last = meanwhile()
    for future in as_completed(futures):
        future.result()
    return [*(future.result() for future in futures), last]
