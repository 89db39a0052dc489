"""Ingest, as a job for the worker."""

from peerward_agent.imaging.source import Findings
from peerward_agent.jobs.ingest import ingest
from peerward_agent.jobs.requests import PrepareCases
from peerward_agent.progress import Progress


def prepare_cases(job: PrepareCases, progress: Progress) -> Findings:
    return ingest(job.source, job.settings, job.cache, job.out, progress, workers=job.workers)
