"""A whole study on one machine, scored, and set against training alone and pooled."""

import importlib
import json
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from peerward_agent.control import requests
from peerward_agent.harness.federation import LocalSite, at_once, federation, share_time
from peerward_agent.harness.outcome import DEALT_OUT, POOLED, TEST_DATA, Exclusions, Outcome, alone
from peerward_agent.harness.partition import Partition
from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.model_file import read_model
from peerward_agent.jobs.prepare import prepare_cases
from peerward_agent.jobs.requests import PrepareCases
from peerward_agent.progress import Progress
from peerward_agent.report.comparison import FEDERATED
from peerward_agent.report.predictions import Predictions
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
    """Leaves the model, results.json, the report and the sites' logs in `job.out`."""
    began, model = time.monotonic(), job.out / "model.safetensors"
    job.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory("", "sites-", job.out, ignore_cleanup_errors=True) as name:
        scratch = Path(name).absolute()
        excluded: Exclusions = {}
        sources = _deal_out(job, scratch, display, excluded) if job.partition else job.sources
        with federation(len(sources), scratch, job.out / "logs") as sites:
            study, test = _start(job, sites, sources, scratch, display, excluded)
            own = {site.name: Cases.load(cases_file(site.home, study)) for site in sites}
            share_time(sites, [len(cases.part("train")) for cases in own.values()])
            test = _held_out(job, test, list(own.values()), display)
            _import_meanwhile(scoring=bool(test))
            statuses = _follow(sites, display)
            shown = [site.ask(requests.Show(study=study)) for site in sites]
            export = requests.Export(study=study, out=model.absolute(), recalibrate=False)
            # The sites are at their test patients already, and keep a frozen backbone's features.
            # Scoring also audits the final model, which a private study should not go without.
            reused = test and not job.test and job.settings.model.train == "head"
            scoring = [partial(site.ask, requests.Score(study=study)) for site in sites]
            scoring = scoring if reused or job.settings.privacy.private else []
            at_once([partial(sites[0].ask, export), *scoring])
            audits = [site.ask(requests.ShowPrivacy(study=study))["study"] for site in sites]
        models = _predict(job, model, test, own, display.progress) if test else {}
    from peerward_agent.report.page import write_report

    results = _summarise(statuses, shown, own)
    for site, audit in zip(results["sites"], audits, strict=True):
        site |= {"epsilon_spent": audit["spent"], "membership_audit": audit["audit"]}
    outcome = Outcome(job.settings, results, own, excluded, models, bool(job.test), job.compare)
    results["test"] = outcome.scores()
    write_report(outcome.report(), job.out / "report.html")
    results["seconds"] = time.monotonic() - began
    (job.out / "results.json").write_text(json.dumps(results, indent=2), encoding="utf-8")
    return results


def _read_all(
    source: DataSource, job: Simulation, scratch: Path, display: Display
) -> tuple[Cases, dict[str, int]]:
    """Every case of the data, whatever its side of the split, and what was left out."""
    out = scratch / "cases"
    prepare = PrepareCases(source, job.settings, scratch / "cache", out, None, frozenset())
    findings = prepare_cases(prepare, display.progress)
    _pass_on(source.path.name, findings.model_dump(), display)
    return Cases.load(out), findings.excluded


def _pass_on(whose: str, findings: dict[str, Any], display: Display) -> None:
    if skipped := len(findings["skipped"]):
        display.say(f"{whose}: skipped {skipped:,}, which `peerward data check` lists.")
    for warning in findings["warnings"]:
        display.say(f"{whose}: {warning}")


def _deal_out(
    job: Simulation, scratch: Path, display: Display, excluded: Exclusions
) -> list[DataSource]:
    assert job.partition is not None
    (source,), column = job.sources, job.partition.column
    whole = source.model_copy(update={"extra_columns": (column,) if column else ()})
    cases, excluded[DEALT_OUT] = _read_all(whole, job, scratch, display)
    hands = job.partition.deal(cases, job.settings.training.seed)
    return [source.model_copy(update={"only": tuple(case.id for case in hand)}) for hand in hands]


def _start(
    job: Simulation,
    sites: list[LocalSite],
    sources: Sequence[DataSource],
    scratch: Path,
    display: Display,
    excluded: Exclusions,
) -> tuple[str, Cases | None]:
    """Propose and approve. All sites load PyTorch at the same time."""
    others = list(zip(sites, sources, strict=True))[1:]
    proposing = partial(sites[0].ask, requests.Propose(settings=job.settings, source=sources[0]))

    def read_test() -> Cases | None:
        test = None
        if job.test:
            test, excluded[TEST_DATA] = _read_all(job.test, job, scratch, display)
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
            excluded[site.name] = reply["findings"]["excluded"]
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


def _import_meanwhile(scoring: bool) -> None:
    """Seconds of imports, fitted into the moments when a core waits for the slowest site."""

    def load() -> None:
        if scoring:
            importlib.import_module("peerward_agent.jobs.predict")
        importlib.import_module("peerward_agent.report.page")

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
                "uploads": sum(entry["update_bytes"] is not None for entry in study["history"]),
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
                "validation": dict(sorted(entries[0]["validation"].items())),
            }
            for number, entries in sorted(rounds.items())
        ],
    }


def _predict(
    job: Simulation, model: Path, test: Cases, own: dict[str, Cases], progress: Progress
) -> dict[str, Predictions]:
    """A model whose training diverged is left out."""
    from peerward_agent.jobs.predict import NoAnswerError, open_network, predict
    from peerward_agent.jobs.train import train_apart
    from peerward_agent.learning.trainer import DivergedError

    multi_label = job.settings.multi_label
    models = {FEDERATED: predict(open_network(read_model(model)), test, multi_label, progress)}

    def apart(name: str, step: str, cases: Cases) -> None:
        with suppress(DivergedError, NoAnswerError):
            training = cases.part("train")
            network = train_apart(job.settings, training, lambda _, *at: progress(step, *at))
            models[name] = predict(network, test, multi_label, progress)

    if job.compare:
        apart(POOLED, "Training on all data pooled", Cases.join(list(own.values())))
        for name, cases in own.items():
            apart(alone(name), f"Training {name} alone", cases)
    return models
