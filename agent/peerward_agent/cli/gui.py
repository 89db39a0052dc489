"""`peerward gui`: the desktop window, as a process of its own."""

from importlib.util import find_spec
from typing import Annotated

import typer

from peerward_agent.cli.options import Home
from peerward_agent.places import home_folder
from peerward_protocol.errors import PeerwardError


def gui(
    no_discovery: Annotated[
        bool, typer.Option("--no-discovery", help="No zeroconf, in a daemon that it starts.")
    ] = False,
    home: Home = None,
) -> None:
    """Open the desktop application. It starts the site's daemon, which outlives the window."""
    from peerward_agent.control.launch import open_window

    require_qt()
    open_window(home_folder(home), *["--no-discovery"] * no_discovery)


def require_qt() -> None:
    if not (find_spec("PySide6") and find_spec("pyqtgraph")):
        raise PeerwardError(
            "The desktop application needs Qt, which is not installed. In Peerward's folder, run:"
            ' pip install ".[gui]"'
        )
