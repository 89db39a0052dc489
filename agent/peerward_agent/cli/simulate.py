"""Several sites on this one machine."""

from pathlib import Path
from typing import Annotated, Any

import typer

from peerward_agent.cli.data import Columns, Images, Labels, Pacs, data_source
from peerward_agent.cli.options import Home, Json, StudyFile
from peerward_agent.cli.output import print_json, print_table
from peerward_agent.harness import MAX_SITES
from peerward_protocol.errors import InputError

Out = Annotated[Path, typer.Option(metavar="DIR", help="Where the model and the report go.")]
Compare = Annotated[
    bool, typer.Option("--compare", help="Also train each site alone, and all data pooled.")
]


def simulate(
    file: StudyFile,
    out: Out,
    site: Annotated[
        list[Path] | None, typer.Option(metavar="DATA", help="One site's data. Repeat for each.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option("--data", metavar="DATA", help="Data to deal out to the sites.")
    ] = None,
    sites: Annotated[
        int | None, typer.Option(min=2, max=MAX_SITES, metavar="N", help="Sites for --data.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="HOW", help="iid (default), dirichlet:0.5 or column:NAME.")
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="DATA", help="Score on this, and not on the sites' test patients."),
    ] = None,
    compare: Compare = False,
    images: Images = None,
    pacs: Pacs = None,
    columns: Columns = None,
    labels: Labels = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Run a study with real sites on this machine."""
    from peerward_agent.cli.live import live_display
    from peerward_agent.harness import simulation
    from peerward_agent.harness.partition import Partition
    from peerward_agent.harness.task import Simulation
    from peerward_agent.study_file import read_study_file

    paths = [data] if data else site or []
    if (site and (data or sites or split)) or not (data or 2 <= len(paths) <= MAX_SITES):
        raise InputError(
            f"Give --site DATA for each of 2 to {MAX_SITES} sites, or else --data DATA --sites N."
        )
    job = Simulation(
        settings=read_study_file(file),
        sources=[data_source(path, images, columns, labels, pacs, home) for path in paths],
        partition=Partition.parse(sites, split or "iid") if data else None,
        test=data_source(test, images, columns, labels, pacs, home) if test else None,
        compare=compare,
        out=out_folder(out),
    )
    with live_display() as display:
        results = simulation.simulate(job, display)
    print_results(results, out, as_json)


def out_folder(out: Path) -> Path:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a folder.")
    return out


def print_results(results: dict[str, Any], out: Path, as_json: bool) -> None:
    from peerward_agent.harness.outcome import score_rows

    if as_json:
        print_json(results)
        return
    rows = (
        (s["name"], s["train_images"], f"{s['bytes_sent'] / 1e6:.1f} MB", s["model_id"][:12])
        for s in results["sites"]
    )
    print_table(("Site", "Training images", "Sent", "Final model"), rows)
    if test := results["test"]:
        print()
        header = f"On {test['images']:,} unseen images", "AUC", "Balanced accuracy"
        print_table(header, score_rows(test))
    print(f"\nModel:  {out / 'model.safetensors'}\nReport: {out / 'report.html'}")
