"""Taking a model out of a study, and running it."""

import sys
from itertools import compress
from pathlib import Path
from typing import Annotated, Literal

import typer

from peerward_agent.cli.data import Columns, Images, Labels, Pacs, data_source
from peerward_agent.cli.model_use import (
    CAUTION,
    Model,
    Prevalence,
    Sensitivity,
    Validation,
    Which,
    using,
    which,
    writable,
)
from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import note, print_json, print_result
from peerward_agent.files import replacing
from peerward_protocol.errors import InputError, PeerwardError


def export(
    model: Model,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the model.")],
    file_format: Annotated[
        Literal["safetensors", "onnx"] | None,
        typer.Option("--format", help="By the file's ending, if left out."),
    ] = None,
    variant: Which = "federated",
    recalibrate: Annotated[
        bool | None,
        typer.Option(help="For this site's patients. On, except for a private study's model."),
    ] = None,
    prevalence: Prevalence = None,
    sensitivity: Sensitivity = None,
    validation: Validation = None,
    images: Images = None,
    pacs: Pacs = None,
    columns: Columns = None,
    labels: Labels = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Write a study's latest model to a file, with its calibration and a model card."""
    from peerward_agent.jobs.model_file import save_model

    fit_on = data_source(validation, images, columns, labels, pacs, home) if validation else None
    with using(home, model, variant) as used:
        card = writable(out, validation, Path(model) if file_format == "onnx" else None).with_name(
            f"{out.stem}.card.md"
        )
        used.fit_to_leave(True if sensitivity else recalibrate)
        used.recalibrate(fit_on, prevalence, sensitivity)
    if (file_format or out.suffix.lower().removeprefix(".")) == "onnx":
        from peerward_agent.jobs.onnx_file import write_onnx

        write_onnx(used.network, used.file.about, out)
    else:
        save_model(used.file, out)
    with replacing(card) as path:
        path.write_text(used.file.about.card, encoding="utf-8")
    print_result(
        as_json,
        (used.study or {}) | used.as_json() | {"out": str(out), "card": str(card)},
        f"Wrote {out}: {which(used)}. Its model card is {card}.\n{used.describe_calibration()}",
    )


def predict(
    model: Model,
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Images, folders or a table.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Standard output, if left out.")
    ] = None,
    explain: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each image with its attention map.")
    ] = None,
    variant: Which = "federated",
    prevalence: Prevalence = None,
    sensitivity: Sensitivity = None,
    validation: Validation = None,
    images: Images = None,
    pacs: Pacs = None,
    columns: Columns = None,
    labels: Labels = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Give each image's class probabilities."""
    from peerward_agent.jobs.ingest import read_inputs
    from peerward_agent.report.spreadsheet import as_lines, prediction_rows, save_csv, write_csv

    sources = [data_source(path, images, columns, None, pacs, home) for path in inputs]
    fit_on = data_source(validation, images, columns, labels, pacs, home) if validation else None
    if out:
        writable(out, Path(model), validation, *inputs)
    if explain and explain.exists() and not explain.is_dir():
        raise InputError(f"{explain} is a file. Give --explain a folder.")
    with using(home, model, variant) as used:
        if used.study:
            note(f"Using {which(used)}.")
        used.recalibrate(fit_on, prevalence, sensitivity)
        settings, cache = used.file.about.settings, used.scratch / "cache"
        cases, skipped = read_inputs(
            inputs,
            settings,
            cache,
            used.reading,
            images=images,
            columns=sources[0].columns,
            pacs=sources[0].pacs,
        )
        for each in skipped:
            note(f"Skipped {each.image}: {each.reason}")
        if not cases:
            raise InputError("None of the inputs holds an image that can be read.")
        predictions = used.predict(cases)
        from peerward_agent.jobs.predict import unlike_training
        from peerward_agent.report.cautions import UNLIKE

        rows = prediction_rows(cases, predictions)
        unlike = list(
            compress((case.image for case in cases), unlike_training(used.network, cases))
        )
        maps: list[str | None] = []
        lost: dict[int, str] = {}
        if explain:
            from peerward_agent.jobs.explain import write_overlays

            paths = write_overlays(
                used.network, cases, explain, used.progress, predictions.leading(), lost.__setitem__
            )
            maps = [None if at in lost else str(path) for at, path in enumerate(paths)]
            note(f"Wrote {len(maps) - len(lost):,} attention maps to {explain}.")
    for image in unlike:
        note(f"Warning: {image} {UNLIKE}")
    if out:
        save_csv(as_lines(rows), out)
        note(f"Wrote {out}: {len(rows):,} predicted, {len(skipped):,} skipped.")
    if as_json:
        left_out = [each.model_dump() for each in skipped]
        print_json(
            used.as_json()
            | {
                "predictions": rows,
                "skipped": left_out,
                "unlike_training": unlike,
                "maps": maps,
            }
        )
    elif not out:
        write_csv(as_lines(rows), sys.stdout)
    note(f"{CAUTION} {used.describe_calibration()}")
    if lost:
        lines = (f"No map: {cases[at].image} cannot be opened again: {lost[at]}." for at in lost)
        raise PeerwardError("\n".join(lines))
