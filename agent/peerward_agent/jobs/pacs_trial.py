"""Whether a PACS can be used, step by step."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from peerward_agent.imaging.disk import Unreadable
from peerward_agent.imaging.notes import counted
from peerward_agent.imaging.pacs import exam, lookup
from peerward_agent.imaging.pacs.session import Session
from peerward_agent.imaging.tables.rows import Row
from peerward_agent.progress import Progress
from peerward_protocol.errors import PeerwardError

_NO_SUCH_EXAM = "PEERWARD-TEST"


class Step(NamedTuple):
    name: str
    ok: bool
    detail: str


def try_pacs(pacs: Path, progress: Progress, accession: str | None = None) -> list[Step]:
    """It stops at the first failure. With no `accession`, no patient's data is asked for."""

    def connect() -> str:
        session.ask(lambda link: link.echo())
        return f"{archive.url} answers, {'with' if archive.has_tls else 'without'} TLS."

    def query() -> str:
        lookup.look_up(session, lookup.Question("accession", _NO_SUCH_EXAM, ""))
        return "It can be asked for exams by accession number."

    def retrieve() -> str:
        if accession is None:
            session.ask(lambda link: link.check_retrieval())
            return f"It offers {archive.retrieval}. To try that out, add --accession NUMBER."
        row = Row(accession, (), "accession")
        question = lookup.question_of(row)
        if isinstance(question, str):
            raise Unreadable(question)
        if isinstance(wanted := lookup.wanted_by(row, lookup.look_up(session, question)), str):
            raise Unreadable(wanted)
        if not (count := sum(len(exam.fetch(session, one)) for one in wanted)):
            raise Unreadable("the exam has no radiograph or CT image")
        return f"{counted(count, 'file')} came by {archive.retrieval}."

    trials: dict[str, Callable[[], str]] = {
        "Connect": connect,
        "Query": query,
        "Retrieve": retrieve,
    }
    steps: list[Step] = []
    with Session(pacs, progress, urgent=True) as session:
        archive = session.archive = session.archive.model_copy(update={"patience": 0})
        for name, trial in trials.items():
            progress(f"Trying {archive.name}", len(steps), len(trials))
            try:
                steps.append(Step(name, True, trial()))
            except PeerwardError as error:
                return [*steps, Step(name, False, str(error))]
            except Unreadable as error:
                return [*steps, Step(name, False, f"{name}: {error}. {_advice(session, name)}")]
    return steps


def _advice(session: Session, step: str) -> str:
    archive = session.archive
    if archive.is_web:
        return "Check the number." if step == "Retrieve" else "Check the DICOMweb address."
    where = f", and that it can reach {archive.listen}" if archive.listen else ""
    return f"Ask the PACS's administrator whether {archive.ae_title} is allowed to{where}."
