"""Ingest, as a job for the worker."""

import json

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import Findings
from peerward_agent.jobs.ingest import ingest
from peerward_agent.jobs.labelled import read_labelled, unusable
from peerward_agent.jobs.requests import PrepareCases
from peerward_agent.jobs.score_requests import PrepareTestCases
from peerward_agent.progress import Progress
from peerward_protocol.values import digest


def prepare_cases(job: PrepareCases, progress: Progress) -> Findings:
    """Refuses data that a study cannot use. The training counts leave excluded patients out."""
    findings = ingest(job.source, job.settings, job.cache, job.out, progress, workers=job.workers)
    if findings.errors:
        raise unusable(job.source, findings.errors)
    cases = Cases.load(job.out)
    left = cases.part("train").without_patients(job.excluded_patients)
    warnings = findings.warnings.copy()
    if withdrawn := findings.train_cases - len(left):
        warnings.append(f"Training cases withdrawn by `data exclude`: {withdrawn}.")
    return findings.model_copy(
        update={
            "contents": _contents(cases),
            "train_cases": len(left),
            "train_patients": len({case.patient for case in left}),
            "warnings": warnings,
        }
    )


def prepare_test_cases(job: PrepareTestCases, progress: Progress) -> Findings:
    cases, findings = read_labelled(job.source, job.settings, "test", job.cache, job.out, progress)
    job.out.write_bytes(cases.to_bytes())
    left = cases.without_patients(job.excluded_patients)
    return findings.model_copy(
        update={
            "contents": _contents(cases),
            "patients": len({case.patient for case in left}),
            "splits": {"train": 0, "validation": 0, "test": len(left)},
            "train_cases": 0,
            "train_patients": 0,
        }
    )


def _contents(cases: Cases) -> str:
    return digest(json.dumps(sorted((c.id, c.labels, c.split) for c in cases)).encode())
