"""`peerward backup` and `peerward restore`."""

from pathlib import Path
from typing import Annotated

import typer

from peerward_agent.cli.asking import with_site
from peerward_agent.cli.new_file import new_zip_file
from peerward_agent.cli.options import Home, Json, NewZip
from peerward_agent.cli.output import print_result, progress_bars
from peerward_agent.places import home_folder


def backup(
    out: NewZip = Path(),
    no_images: Annotated[
        bool, typer.Option("--no-images", help="Leave out the studies' cases and their images.")
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Save the site, with its secret key, in one file. The daemon may keep running."""
    from peerward_agent.upkeep.backup import Label, back_up

    file = new_zip_file(out, "backup")

    def save(folder: Path) -> Label:
        with progress_bars() as progress:
            return back_up(folder, file, not no_images, progress)

    label = with_site(home, save, save)
    holds = [
        "the site's secret key: whoever has it can act as this site",
        "its settings, with any PACS passwords and the ids of excluded patients",
        "its records, audit trail, privacy ledger and models",
        "its predictions, with the ids of patients and the names of their files",
        *([] if no_images else ["the studies' cases, with their labels and prepared images"]),
    ]
    size = file.stat().st_size
    lines = [
        f"Saved {label.name} in {file} ({size / 1e6:,.1f} MB). It holds:",
        *(f"  - {each}" for each in holds),
        "It is not encrypted. Keep it inside the hospital, as you would the patients' records.",
    ]
    saved = {"name": label.name, "made": label.made, "out": str(file), "bytes": size}
    print_result(as_json, saved | {"holds": holds}, "\n".join(lines))


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE.zip", help="From `peerward backup`.")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Make a site from its backup, in a folder that has none."""
    from peerward_agent.upkeep import restore as restoring

    folder = home_folder(home)
    with progress_bars() as progress:
        label, steps = restoring.restore(file, folder, progress)
    steps = ["Never run the old site again: two with one key spoil each other's rounds.", *steps]
    lines = [
        f"Restored {label.name} in {folder}, as it was at {label.made}. Before `peerward run`:",
        *(f"  - {step}" for step in steps),
    ]
    restored = {"name": label.name, "made": label.made, "home": str(folder), "next": steps}
    print_result(as_json, restored, "\n".join(lines))
