"""`peerward data`: look at a site's data before any study uses it."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from peerward_agent.cli.asking import ask
from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import note, print_json, progress_bars
from peerward_agent.places import cache_folder, has_site, home_folder
from peerward_protocol.errors import InputError

if TYPE_CHECKING:
    from peerward_agent.imaging.source import DataSource, Findings
    from peerward_protocol.settings import StudySettings

app = typer.Typer(help="Check and preview a site's images and labels.", no_args_is_help=True)

Images = Annotated[
    Path | None,
    typer.Option("--images", metavar="DIR", help="The folder or zip that holds a table's images."),
]
Pacs = Annotated[
    str | None,
    typer.Option("--pacs", metavar="NAME", help="The PACS that holds a table's images."),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--columns",
        "--column",
        metavar="ROLE=NAME",
        help="Your name for a column, such as label=Diagnosis. 'ROLE=' leaves a column "
        "out. May be repeated.",
    ),
]
Labels = Annotated[
    list[str] | None,
    typer.Option(
        "--labels",
        "--label",
        metavar="WORD=CLASS",
        help="Your word for a class, such as PTX=pneumothorax. '*=CLASS' takes any other word, "
        "and 'WORD=' leaves one out. May be repeated.",
    ),
]
Study = Annotated[
    Path | None,
    typer.Option("--study", metavar="STUDY", help="A study file, or a proposed study's name."),
]
_SHOWN_OF_A_KIND, _SHOWN_IN_ALL = 10, 50


@app.command()
def check(
    data: Annotated[Path, typer.Argument(help="A label table, or a folder of class folders.")],
    study: Study = None,
    images: Images = None,
    pacs: Pacs = None,
    columns: Columns = None,
    labels: Labels = None,
    sheet: Annotated[
        Path | None, typer.Option(metavar="FILE.png", help="Where to write the contact sheet.")
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Read the data as a study would, and report all that is wrong with it."""
    from peerward_agent.jobs.ingest import ingest

    source = data_source(data, images, columns, labels, pacs, home)
    settings, cache = _settings(study, home), cache_folder(home)
    sheet = _png_path(sheet) if sheet else cache / "contact-sheet.png"
    with progress_bars() as progress:
        findings = ingest(source, settings, cache, None, progress, sheet=sheet)
    if as_json:
        print_json(findings.model_dump(exclude={"contents"}) | {"contact_sheet": str(sheet)})
    else:
        print_findings(findings.model_copy(update={"errors": []}))
        print(f"Contact sheet: {sheet}", flush=True)
    if findings.errors:
        raise InputError("\n".join(findings.errors))


@app.command()
def preview(
    file: Annotated[Path, typer.Argument(help="An image, or the folder of a CT series.")],
    out: Annotated[Path, typer.Option(metavar="FILE.png", help="Where to write the picture.")],
    study: Study = None,
    slice_number: Annotated[
        int | None, typer.Option("--slice", min=1, metavar="N", help="Which slice, from 1.")
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Write the picture that a model's input is made from: 8-bit grey, at full size."""
    from peerward_agent.jobs import ingest

    if _png_path(out).exists() and file.exists() and out.samefile(file):
        raise InputError(f"{out} is the image itself. Choose another name for the preview.")
    png, about = ingest.preview(file, _settings(study, home), cache_folder(home), slice_number)
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(png)
    except OSError as error:
        raise InputError(f"Cannot write {out}: {error.strerror}.") from None
    if as_json:
        print_json({"out": str(out), "shows": about})
    else:
        note(f"Wrote {out}: {about}.")


def data_source(
    path: Path,
    images: Path | None = None,
    columns: list[str] | None = None,
    labels: list[str] | None = None,
    pacs: str | None = None,
    home: Path | None = None,
) -> "DataSource":
    from peerward_agent.imaging.source import DataSource

    for given in filter(None, (path, images)):
        if not given.exists():
            raise InputError(f"{given} does not exist.")
    archive = None
    if pacs is not None:
        from peerward_agent.imaging.pacs.archive import archive_file

        archive = archive_file(home, pacs)
    return DataSource(
        pacs=archive,
        path=_absolute(path),
        images=_absolute(images) if images else None,
        columns=_pairs("--columns", "ROLE=NAME", columns),
        labels=_pairs("--labels", "WORD=CLASS", labels),
    )


def print_findings(findings: "Findings", *, stderr: bool = False) -> None:
    from peerward_agent.imaging.notes import counted

    sides = ", ".join(f"{count:,} {side}" for side, count in findings.splits.items())
    lines = [f"{counted(findings.images, 'image')} of {counted(findings.patients, 'patient')}"]
    lines[0] += f": {sides}" if sides else ""
    width = max(map(len, findings.classes), default=0)
    lines += [f"  {name:<{width}}  {count:>7,}" for name, count in findings.classes.items()]
    if findings.skipped:
        causes = ", ".join(f"{cause}: {count:,}" for cause, count in findings.excluded.items())
        lines.append(f"Skipped {len(findings.skipped):,} ({causes})")
        by_reason: dict[str, list[str]] = {}
        for skipped in findings.skipped:
            kind = " ".join(skipped.reason.split()[:2])
            by_reason.setdefault(kind, []).append(f"  {skipped.image}: {skipped.reason}")
        shown = [line for same in by_reason.values() for line in same[:_SHOWN_OF_A_KIND]]
        lines += shown[:_SHOWN_IN_ALL]
        if more := len(findings.skipped) - len(shown[:_SHOWN_IN_ALL]):
            lines.append(f"  and {more:,} more, which `peerward data check --json` lists")
    lines += [f"Warning: {text}" for text in findings.warnings]
    lines += [f"Error: {text}" for text in findings.errors]
    print("\n".join(lines), file=sys.stderr if stderr else sys.stdout, flush=True)


def _settings(study: Path | None, home: Path | None) -> "StudySettings | None":
    if study is None:
        return None
    if study.is_file() or study.suffix == ".toml" or not has_site(home_folder(home)):
        from peerward_agent.study_file import read_study_file

        return read_study_file(study)
    from peerward_agent.control.requests import Show
    from peerward_protocol.settings import StudySettings

    return StudySettings.model_validate(ask(home, Show(study=str(study), last=0))["settings"])


def _absolute(path: Path) -> Path:
    """Links are not followed: a table's images are beside the name that was given."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def _png_path(path: Path) -> Path:
    if path.suffix.lower() != ".png" or path.is_dir():
        raise InputError(f"{path} will be a PNG picture. Give it a name that ends in .png.")
    return path


def _pairs(option: str, form: str, given: list[str] | None) -> dict[str, str]:
    """Several pairs may share one option, with commas between them."""
    pairs: dict[str, str] = {}
    for text in given or ():
        parts = text.split(",")
        for pair in parts if all("=" in part for part in parts) else [text]:
            cut = pair.partition if option == "--columns" else pair.rpartition
            left, equals, right = (part.strip() for part in cut("="))
            if not equals:
                raise InputError(f'{option} takes {form}, and "{pair}" has no "=".')
            if pairs.setdefault(left, right) != right:
                raise InputError(f'{option} gives two meanings for "{left}".')
    return pairs
