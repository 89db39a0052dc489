"""`peerward gui`: the desktop window, as a process of its own."""

from peerward_agent.cli.options import Home


def gui(home: Home = None) -> None:
    """Open the desktop application."""
    raise NotImplementedError
