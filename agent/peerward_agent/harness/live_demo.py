"""The demo's three sites, kept running for the window. The window opens on the first."""

import logging
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from peerward_agent.control import requests
from peerward_agent.data_sets import write_data_sets
from peerward_agent.harness.demo import prepare_demo
from peerward_agent.harness.federation import LocalSite, at_once, federation
from peerward_agent.imaging.source import DataSource
from peerward_agent.progress import Progress
from peerward_protocol.data_settings import DataSettings
from peerward_protocol.errors import InputError, PeerwardError

log = logging.getLogger("peerward")

NAMES = "Harbour Clinic", "North Hospital", "University Hospital"
ROUNDS = 20
LOOK_EVERY = 0.5


@contextmanager
def live_demo(progress: Progress) -> Iterator[list[LocalSite]]:
    """A study starts by itself, and the other two sites approve whatever the first proposes."""
    with tempfile.TemporaryDirectory(prefix="peerward-demo-", ignore_cleanup_errors=True) as name:
        folder, over = Path(name), threading.Event()
        job = prepare_demo(folder, False, progress)
        training = job.settings.training.model_copy(update={"rounds": ROUNDS})
        data = DataSettings(split=(0.6, 0.2, 0.2))
        settings = job.settings.model_copy(update={"training": training, "data": data})
        with federation(len(NAMES), folder, folder / "logs", NAMES) as sites:
            own = job.sources[0].model_dump(mode="json")
            write_data_sets(sites[0].home, {"Synthetic radiographs": own})
            progress("Starting three sites", 0, 0)
            proposal = requests.Propose(settings=settings, source=job.sources[0])
            warm_ups = [partial(site.ask, requests.WarmUp(settings=settings)) for site in sites[1:]]
            at_once([partial(sites[0].ask, proposal), *warm_ups])
            threading.Thread(target=_play, args=(sites, job.sources, over), daemon=True).start()
            try:
                yield sites
            finally:
                over.set()


def _play(sites: Sequence[LocalSite], sources: Sequence[DataSource], over: threading.Event) -> None:
    try:
        while not over.wait(LOOK_EVERY):
            for site, source in zip(sites[1:], sources[1:], strict=True):
                _decide(site, source)
    except PeerwardError as error:
        if not over.is_set():
            log.error("The demo's sites have stopped: %s", error)


def _decide(site: LocalSite, source: DataSource) -> None:
    for study in site.ask(requests.Status())["studies"]:
        if study["decision"] == "undecided":
            try:
                site.ask(requests.Approve(study=study["id"], source=source))
            except InputError as error:
                log.warning("Declining %s. %s", study["name"], error)
                site.ask(requests.Decline(study=study["id"]))
