"""The window's process, which `peerward gui` starts."""

import argparse
import signal
import sys
from pathlib import Path

from PySide6.QtWidgets import QApplication

from peerward_agent.startup import collect_garbage_seldom
from peerward_gui.keeper import Keeper
from peerward_gui.theme.current import theme
from peerward_gui.window import Window


def application() -> QApplication:
    collect_garbage_seldom()
    sys.setswitchinterval(0.0002)  # each call into Qt may have to win the interpreter back
    app = QApplication(["peerward"])
    app.setOrganizationName("Peerward")
    app.setApplicationName("Peerward")
    theme()  # its font, before any widget takes the system's
    return app


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("home", type=Path)
    parser.add_argument("--no-discovery", action="store_true")
    parser.add_argument("--no-start", action="store_true", help="Another program runs the daemon.")
    parser.add_argument("--page")
    given = parser.parse_args()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Qt's loop would swallow Ctrl-C
    app = application()
    keeper = Keeper(given.home, ["--no-discovery"] * given.no_discovery, not given.no_start)
    window = Window(keeper, given.page)
    window.show()
    return app.exec()


if __name__ == "__main__":
    sys.exit(main())
