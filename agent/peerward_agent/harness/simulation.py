"""A whole study on one machine, scored, and set against training alone and pooled."""

import importlib
import json
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from peerward_agent.control import requests
from peerward_agent.harness.federation import LocalSite, at_once, federation, share_time
from peerward_agent.harness.partition import Partition
from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.model_file import read_model
from peerward_agent.jobs.prepare import prepare_cases
from peerward_agent.jobs.requests import PrepareCases
from peerward_agent.progress import Progress
from peerward_agent.report.page import simulation_page
from peerward_agent.store.home import cases_file
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.settings import StudySettings

POLL = 0.25


class Display(Protocol):
    def progress(self, step: str, done: int, total: int) -> None: ...
    def say(self, text: str) -> None: ...
    def show_sites(self, studies: dict[str, dict[str, Any]]) -> None:
        """Each site's view of the study, as in `status`."""


@dataclass(frozen=True)
class Simulation:
    settings: StudySettings
    sources: Sequence[DataSource]
    """One for each site, or just one that `partition` deals out."""
    out: Path
    partition: Partition | None = None
    test: DataSource | None = None
    compare: bool = False


def simulate(job: Simulation, display: Display) -> dict[str, Any]:
    """Leaves model.safetensors, results.json, report.html and the sites' logs in `job.out`."""
    began, model = time.monotonic(), job.out / "model.safetensors"
    job.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory("", "sites-", job.out, ignore_cleanup_errors=True) as name:
        scratch = Path(name).absolute()
        sources = _deal_out(job, scratch, display) if job.partition else job.sources
        with federation(len(sources), scratch, job.out / "logs") as sites:
            study, test = _start(job, sites, sources, scratch, display)
            own = {site.name: Cases.load(cases_file(site.home, study)) for site in sites}
            share_time(sites, [len(cases.part("train")) for cases in own.values()])
            test = _held_out(job, test, list(own.values()), display)
            if test:
                _import_scoring_meanwhile()
            statuses = _follow(sites, display)
            shown = [site.ask(requests.Show(study=study)) for site in sites]
            sites[0].ask(requests.Export(study=study, out=model.absolute()))
        results = _summarise(statuses, shown, own)
        results["test"] = _score(job, model, test, own, display.progress) if test else None
    results["seconds"] = time.monotonic() - began
    (job.out / "results.json").write_text(json.dumps(results, indent=2), encoding="utf-8")
    (job.out / "report.html").write_text(simulation_page(job.settings, results), encoding="utf-8")
    return results


def _read_all(source: DataSource, job: Simulation, scratch: Path, display: Display) -> Cases:
    """Every case of the data, whatever its side of the split."""
    out = scratch / "cases"
    prepare = PrepareCases(source, job.settings, scratch / "cache", out, None, frozenset())
    findings = prepare_cases(prepare, display.progress)
    _pass_on(source.path.name, findings.model_dump(), display)
    return Cases.load(out)


def _pass_on(whose: str, findings: dict[str, Any], display: Display) -> None:
    if skipped := len(findings["skipped"]):
        display.say(f"{whose}: skipped {skipped:,}, which `peerward data check` lists.")
    for warning in findings["warnings"]:
        display.say(f"{whose}: {warning}")


def _deal_out(job: Simulation, scratch: Path, display: Display) -> list[DataSource]:
    assert job.partition is not None
    (source,), column = job.sources, job.partition.column
    whole = source.model_copy(update={"extra_columns": (column,) if column else ()})
    hands = job.partition.deal(_read_all(whole, job, scratch, display), job.settings.training.seed)
    return [source.model_copy(update={"only": tuple(case.id for case in hand)}) for hand in hands]


def _start(
    job: Simulation,
    sites: list[LocalSite],
    sources: Sequence[DataSource],
    scratch: Path,
    display: Display,
) -> tuple[str, Cases | None]:
    """Propose and approve. All sites load PyTorch at the same time."""
    others = list(zip(sites, sources, strict=True))[1:]
    proposing = partial(sites[0].ask, requests.Propose(settings=job.settings, source=sources[0]))

    def read_test() -> Cases | None:
        test = _read_all(job.test, job, scratch, display) if job.test else None
        display.progress(f"Starting {len(sites)} sites", 0, 0)
        return test

    warm_ups = [partial(site.ask, requests.WarmUp(settings=job.settings)) for site, _ in others]
    proposed, *_, test = at_once([proposing, *warm_ups], meanwhile=read_test)
    study = proposed["study"]["id"]
    approvals = [partial(s.ask, requests.Approve(study=study, source=data)) for s, data in others]
    *approved, _ = at_once(approvals)
    if not job.partition:
        for site, reply in zip(sites, [proposed, *approved], strict=True):
            _pass_on(site.name, reply["findings"], display)
    return study, test


def _held_out(job: Simulation, test: Cases | None, own: list[Cases], display: Display) -> Cases:
    """The given test data, or else the sites' test patients; never an image that was trained on."""
    pooled = Cases.join(own)
    cases = pooled.part("test") if test is None else test
    seen = {case.id for case in pooled.part("train")}
    unseen = cases.select(index for index, case in enumerate(cases) if case.id not in seen)
    if len(unseen) < len(cases):
        display.say(f"Not scored, as a site trains on them: {len(cases) - len(unseen):,} images.")
    if shared := {c.patient for c in unseen} & {c.patient for c in pooled.part("train")}:
        display.say(
            f"Patient ids in both the test and the training data: {len(shared):,}. If they are the"
            " same people, the scores will be too high."
        )
    if not unseen and (job.compare or job.test):
        raise InputError(
            "There is nothing to score on. Give --test images that no site trains on, or give"
            " the study's split a test share."
        )
    return unseen


def _import_scoring_meanwhile() -> None:
    """Seconds of imports, fitted into the moments when a core waits for the slowest site."""

    def load() -> None:
        for module in "peerward_agent.jobs.predict", "sklearn.metrics":
            importlib.import_module(module)

    threading.Thread(target=load).start()


def _follow(sites: list[LocalSite], display: Display) -> list[dict[str, Any]]:
    while True:
        statuses = [site.ask(requests.Status()) for site in sites]
        studies = {status["name"]: status["studies"][0] for status in statuses}
        display.show_sites(studies)
        for name, study in studies.items():
            if study["state"] == "failed":
                raise PeerwardError(f"{name}: {study['detail']}")
        if all(study["state"] == "done" for study in studies.values()):
            return statuses
        time.sleep(POLL * max(1, len(sites) / 3))


def _summarise(
    statuses: list[dict[str, Any]], shown: list[dict[str, Any]], own: dict[str, Cases]
) -> dict[str, Any]:
    rounds: dict[int, list[dict[str, Any]]] = {}
    for entry in (entry for study in shown for entry in study["history"]):
        rounds.setdefault(entry["round"], []).append(entry)
    return {
        "study": shown[0]["name"],
        "dense_bytes": shown[0]["dense_bytes"],
        "sites": [
            {
                "name": status["name"],
                "rounds_done": study["rounds_done"],
                "model_id": study["model_id"],
                "train_images": len(own[status["name"]].part("train")),
                "bytes_sent": status["bytes_sent"],
                "bytes_received": status["bytes_received"],
            }
            for status, study in zip(statuses, shown, strict=True)
        ],
        "rounds": [
            {
                "round": number,
                **{
                    key: max(entry[key] or 0 for entry in entries)
                    for key in ("seconds", "train_seconds", "update_bytes")
                },
                "loss": dict(sorted(entries[0]["loss"].items())),
            }
            for number, entries in sorted(rounds.items())
        ],
    }


def _score(
    job: Simulation, model: Path, test: Cases, own: dict[str, Cases], progress: Progress
) -> dict[str, Any]:
    from peerward_agent.jobs.predict import evaluate, open_network
    from peerward_agent.jobs.train import train_apart
    from peerward_agent.learning.trainer import DivergedError

    def apart(step: str, cases: Cases) -> dict[str, float | None]:
        try:
            training = cases.part("train")
            network = train_apart(job.settings, training, lambda _, *at: progress(step, *at))
        except DivergedError:
            return dict.fromkeys(federated)
        return evaluate(network, test, job.settings.multi_label, progress)

    federated = evaluate(open_network(read_model(model)), test, job.settings.multi_label, progress)
    scores: dict[str, Any] = {"images": len(test), "federated": federated}
    if job.compare:
        scores["pooled"] = apart("Training on all data pooled", Cases.join(list(own.values())))
        scores["alone"] = {name: apart(f"Training {name} alone", c) for name, c in own.items()}
    return scores
