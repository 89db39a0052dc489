"""A whole study on one machine, scored, and set against training alone and pooled."""

import json
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from peerward_agent.control import requests
from peerward_agent.harness.federation import LocalSite, at_once, federation, share_time
from peerward_agent.harness.outcome import DEALT_OUT, TEST_DATA, Exclusions, Outcome
from peerward_agent.harness.scoring import held_out, import_meanwhile, predict_all
from peerward_agent.harness.summary import summarise
from peerward_agent.harness.task import Display, Simulation
from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.prepare import prepare_cases
from peerward_agent.jobs.requests import PrepareCases
from peerward_agent.store.home import cases_file
from peerward_protocol.errors import PeerwardError

POLL, SLOW_POLL, SLOW_AFTER = 0.25, 1.0, 10.0
"""Asking at the quicker pace takes 3% of two cores, so a long study has it only at its end."""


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
            test = held_out(job, test, list(own.values()), display)
            import_meanwhile(scoring=bool(test))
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
        models = predict_all(job, model, test, own, display.progress) if test else {}
    from peerward_agent.report.page import write_report

    results = summarise(statuses, shown, own)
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


def _follow(sites: list[LocalSite], display: Display) -> list[dict[str, Any]]:
    slow_from = time.monotonic() + SLOW_AFTER
    while True:
        statuses = [site.ask(requests.Status()) for site in sites]
        studies = {status["name"]: status["studies"][0] for status in statuses}
        display.show_sites(studies)
        for name, study in studies.items():
            if study["state"] == "failed":
                raise PeerwardError(f"{name}: {study['detail']}")
        if all(study["state"] == "done" for study in studies.values()):
            return statuses
        ending = any(study["round"] >= study["rounds"] for study in studies.values())
        pause = POLL if ending or time.monotonic() < slow_from else SLOW_POLL
        time.sleep(pause * max(1, len(sites) / 3))
