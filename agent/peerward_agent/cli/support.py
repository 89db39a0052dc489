"""`peerward support`."""

from functools import partial
from pathlib import Path

from peerward_agent.cli.asking import ask
from peerward_agent.cli.new_file import new_zip_file
from peerward_agent.cli.options import Home, Json, NewZip
from peerward_agent.cli.output import print_result, progress_bars
from peerward_agent.places import home_folder


def support(
    out: NewZip = Path(),
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Gather versions, settings, status and logs for a fault report, without patient data."""
    from peerward_agent.upkeep.support import write_bundle

    folder, file = home_folder(home), new_zip_file(out, "support")
    with progress_bars() as progress:
        names = write_bundle(folder, file, partial(ask, folder), progress)
    text = (
        f"Wrote {file}, with {', '.join(names)}.\n"
        "It names sites, studies and network addresses. It holds no patient data, no names of data"
        " files, no secret keys and no passwords. All of it is text, which you can read first."
    )
    print_result(as_json, {"out": str(file), "files": names}, text)
