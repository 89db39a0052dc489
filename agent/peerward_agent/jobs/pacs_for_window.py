"""`pacs test`, `search` and `send` as jobs. Only those that run a model load PyTorch."""

from peerward_agent.jobs.ingest import read_entries
from peerward_agent.jobs.model_file import read_model
from peerward_agent.jobs.pacs_requests import (
    Delivered,
    ListClasses,
    Ranked,
    SearchPacs,
    SendResults,
    TryPacs,
)
from peerward_agent.jobs.pacs_search import search_pacs
from peerward_agent.jobs.pacs_trial import try_pacs
from peerward_agent.progress import Progress


def try_out(job: TryPacs, progress: Progress) -> list[tuple[str, bool, str]]:
    return [(s.name, s.ok, s.detail) for s in try_pacs(job.pacs, progress, job.accession)]


def list_classes(job: ListClasses, progress: Progress) -> tuple[str, ...]:
    return read_model(job.model).about.settings.classes


def search(job: SearchPacs, progress: Progress) -> Ranked:
    return search_pacs(job.search, read_model(job.model), progress)


def send(job: SendResults, progress: Progress) -> Delivered:
    from peerward_agent.jobs.pacs_send import send_results

    model = read_model(job.model)
    cases, skipped = read_entries(job.entries, job.pacs, model.about.settings, progress)
    if not cases:
        return Delivered([], [], skipped)
    sent, there_already, failed = send_results(job.pacs, model, cases, progress, job.finding)
    return Delivered(sent, there_already, [*skipped, *failed])
