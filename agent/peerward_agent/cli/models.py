"""Taking a model out of a study, and running it."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from peerward_agent.cli.asking import ask
from peerward_agent.cli.data import Columns, Images, data_source
from peerward_agent.cli.options import Home, Json, StudyName
from peerward_agent.cli.output import note, print_json, print_result, progress_bars
from peerward_agent.files import replacing
from peerward_agent.places import has_site, home_folder
from peerward_protocol.errors import InputError

CAUTION = (
    "For research only: Peerward is not a medical device. The probabilities assume that all"
    " classes are equally common, so they are not a patient's risk."
)


def export(
    study: StudyName,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the model.")],
    file_format: Annotated[Literal["safetensors"], typer.Option("--format")] = "safetensors",
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Write a study's latest model to a file, with its classes and preprocessing."""
    exported = _export(home, study, _writable(out))
    print_result(as_json, exported | {"out": str(out)}, f"Wrote {out}: {_which(exported)}.")


def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A study, or an exported file.")],
    inputs: Annotated[
        list[Path], typer.Argument(metavar="INPUT...", help="Images, folders or a table.")
    ],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Standard output, if left out.")
    ] = None,
    images: Images = None,
    columns: Columns = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Give each image's class probabilities."""
    from peerward_agent.jobs.ingest import read_inputs
    from peerward_agent.jobs.model_file import read_model
    from peerward_agent.report.predictions import prediction_rows, write_csv

    sources = [data_source(path, images, columns) for path in inputs]
    if out and _writable(out).resolve() in {path.resolve() for path in (Path(model), *inputs)}:
        raise InputError(f"{out} is one of the inputs. Choose another name for the predictions.")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        progress_bars() as progress,
    ):
        loaded = read_model(_model_file(home, model, Path(scratch)))
        settings, cache = loaded.about.settings, Path(scratch, "cache")
        cases, skipped = read_inputs(
            inputs, settings, cache, progress, images=images, columns=sources[0].columns
        )
        for each in skipped:
            note(f"Skipped {each.image}: {each.reason}")
        if not cases:
            raise InputError("None of the inputs holds an image that can be read.")
        from peerward_agent.jobs import predict as job

        chances = job.predict(job.open_network(loaded), cases, settings.multi_label, progress)
    rows = prediction_rows(cases, chances, settings.multi_label)
    if out:
        with replacing(out) as path, path.open("w", encoding="utf-8", newline="") as file:
            write_csv(rows, file)
        note(f"Wrote {out}: {len(rows):,} predicted, {len(skipped):,} skipped.")
    if as_json:
        left_out = [each.model_dump() for each in skipped]
        print_json({"model_id": loaded.about.model_id, "predictions": rows, "skipped": left_out})
    elif not out:
        write_csv(rows, sys.stdout)
    note(CAUTION)


def _model_file(home: Path | None, model: str, scratch: Path) -> Path:
    if Path(model).is_file():
        return Path(model)
    if model.endswith(".safetensors") or not has_site(home_folder(home)):
        raise InputError(f"There is no model file {model}, nor a study of that name here.")
    note(f"Using {_which(_export(home, model, scratch / 'model'))}.")
    return scratch / "model"


def _export(home: Path | None, study: str, out: Path) -> dict[str, Any]:
    from peerward_agent.control.requests import Export

    exported: dict[str, Any] = ask(home, Export(study=study, out=out.absolute()))
    return exported


def _which(study: dict[str, Any]) -> str:
    which = f"model {study['model_id'][:12]} of {study['name']}"
    unfinished = "" if study["state"] == "done" else ", which is not the final one"
    return f"{which}, after round {study['rounds_done']} of {study['rounds']}{unfinished}"


def _writable(out: Path) -> Path:
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    out.parent.mkdir(parents=True, exist_ok=True)
    return out
