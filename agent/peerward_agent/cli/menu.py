"""`peerward menu`: the window's entry in a Linux desktop's menu."""

import typer

from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import print_result
from peerward_agent.places import home_folder

app = typer.Typer(help="Put the window in the desktop's menu.", no_args_is_help=True)


@app.command()
def install(home: Home = None, as_json: Json = False) -> None:
    """Add an entry that opens this site."""
    from importlib import resources
    from pathlib import Path

    from peerward_agent.upkeep.menu import install_entry

    icon = Path(str(resources.files("peerward_gui")), "theme", "icons", "logo.svg")
    entry = install_entry(home_folder(home), icon)
    print_result(as_json, {"entry": str(entry)}, f"Peerward is in the menu, from {entry}.")


@app.command()
def remove(home: Home = None, as_json: Json = False) -> None:
    """Remove the entry."""
    from peerward_agent.upkeep.menu import remove_entry

    entry = remove_entry(home_folder(home))
    print_result(as_json, {"entry": str(entry)}, f"Removed {entry}.")
