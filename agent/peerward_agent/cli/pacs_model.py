"""`peerward pacs search` and `send`: a model at work on a PACS."""

from collections import Counter
from datetime import date, datetime
from pathlib import Path
from typing import Annotated

import typer

from peerward_agent.cli.data import Columns, data_source
from peerward_agent.cli.model_use import (
    CAUTION,
    Model,
    Prevalence,
    Sensitivity,
    Which,
    using,
    writable,
)
from peerward_agent.cli.options import Home, Json, Yes, confirm
from peerward_agent.cli.output import note, print_json, print_result, print_table
from peerward_protocol.errors import InputError, PeerwardError

Pacs = Annotated[
    str | None, typer.Option("--pacs", metavar="NAME", help="Which PACS, if there are several.")
]
_DAY = ["%Y-%m-%d"]
_SHOWN = 10


def search(
    model: Model,
    first: Annotated[
        datetime, typer.Option("--from", formats=_DAY, metavar="YYYY-MM-DD", help="The first day.")
    ],
    last: Annotated[
        datetime | None,
        typer.Option("--to", formats=_DAY, metavar="YYYY-MM-DD", help="The last. Default: today."),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="FILE.csv", help="Where to write the worklist.")
    ] = Path("worklist.csv"),
    modality: Annotated[
        str, typer.Option(metavar="CR|DX|CT", help="CR and DX each take both.")
    ] = "CR",
    finding: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Rank by this class, not by any finding.")
    ] = None,
    pacs: Pacs = None,
    variant: Which = "federated",
    prevalence: Prevalence = None,
    sensitivity: Sensitivity = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Score the chest exams of some dates, and rank them in a worklist. It can be resumed."""
    from peerward_agent.imaging.notes import counted
    from peerward_agent.imaging.pacs.archive import archive_file
    from peerward_agent.imaging.pacs.worklist import is_worklist
    from peerward_agent.jobs.pacs_requests import Search
    from peerward_agent.jobs.pacs_search import search_pacs

    until = last.date() if last else date.today()
    job = Search(archive_file(home, pacs), first.date(), until, out, modality, finding)
    if writable(out, Path(model)).exists() and not is_worklist(out):
        raise InputError(f"{out} is there already, and is not a worklist. Choose another name.")
    with using(home, model, variant) as used:
        used.recalibrate(None, prevalence, sensitivity)
        worklist, skipped, warnings, _ = search_pacs(job, used.file, used.progress)
    entries = worklist.entries
    if as_json:
        left_out = [each.model_dump() for each in skipped]
        said = {"out": str(out), "exams": len(entries), "skipped": left_out, "warnings": warnings}
        print_json(used.as_json() | said)
    else:
        if top := list(enumerate(entries[:_SHOWN], start=1)):
            rows = ((n, f"{e.score:.3f}", e.finding, e.accession, e.date, e.note) for n, e in top)
            print_table(("Rank", "Score", "Finding", "Accession", "Date", "Note"), rows)
        print(f"Wrote {out}: {counted(len(entries), 'exam')} ranked.", flush=True)
        for reason, count in Counter(each.reason for each in skipped).most_common(_SHOWN):
            note(f"Skipped {count:,}, which --json lists: {reason}.")
    for warning in warnings:
        note(f"Warning: {warning}")
    note(f"{CAUTION} {used.describe_calibration()}")


def send(
    context: typer.Context,
    model: Model,
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A worklist, or accession numbers or UIDs.")
    ],
    top: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only a worklist's first N exams.")
    ] = None,
    finding: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Map this class, not the predicted one.")
    ] = None,
    pacs: Pacs = None,
    variant: Which = "federated",
    prevalence: Prevalence = None,
    sensitivity: Sensitivity = None,
    columns: Columns = None,
    yes: Yes = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Add an attention map and a report of probabilities to these exams, marked as research."""
    from peerward_agent.imaging.notes import counted
    from peerward_agent.imaging.pacs.archive import archive_file
    from peerward_agent.imaging.pacs.worklist import is_worklist, read_worklist
    from peerward_agent.jobs.ingest import read_entries, read_inputs
    from peerward_agent.jobs.pacs_search import findings_to_rank

    source = data_source(table, None, columns)
    worklist = read_worklist(table) if is_worklist(table) else None
    if top and not worklist:
        raise InputError("--top is for a worklist from `peerward pacs search`.")
    archive = archive_file(home, pacs or (worklist.pacs or None if worklist else None))
    exams = counted(len(worklist.entries[:top]), "exam") if worklist else f"the exams of {table}"
    confirm(
        context,
        f"Add research results to {exams} in the PACS {archive.stem}? Everyone who opens them will"
        " see these, and Peerward cannot take them back.",
    )
    with using(home, model, variant) as used:
        used.recalibrate(None, prevalence, sensitivity)
        settings, progress = used.file.about.settings, used.progress
        finding = findings_to_rank(settings, finding)[0] if finding else None
        if worklist:
            cases, skipped = read_entries(worklist.entries[:top], archive, settings, progress)
        else:
            cases, skipped = read_inputs(
                [table], settings, used.scratch, progress, columns=source.columns, pacs=archive
            )
        for each in skipped:
            note(f"Skipped {each.image}: {each.reason}")
        if not cases:
            raise InputError(f"None of the exams of {table} has an image that can be read.")
        from peerward_agent.jobs.pacs_send import send_results

        sent, there_already, failed = send_results(archive, used.file, cases, progress, finding)
    said = {"sent": sent, "there_already": there_already}
    lists = {"failed": failed, "skipped": skipped}
    print_result(
        as_json,
        used.as_json() | said | {k: [each.model_dump() for each in v] for k, v in lists.items()},
        f"Sent {counted(len(sent), 'result')}; {len(there_already):,} were there already.",
    )
    if failed:
        lines = [f"Not sent: {each.image}: {each.reason}." for each in failed]
        raise PeerwardError("\n".join([*lines, "Run the command again to send only these."]))
