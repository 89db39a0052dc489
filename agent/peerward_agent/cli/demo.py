"""`peerward demo`: three sites on generated images."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from peerward_agent.cli.gui import require_qt
from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import note, progress_bars
from peerward_agent.cli.simulate import Compare, Out, out_folder, print_results


def demo(
    out: Out = Path("peerward-demo"),
    compare: Compare = False,
    gui: Annotated[
        bool, typer.Option("--gui", help="Open the desktop application on one of the sites.")
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Train across three sites, on synthetic chest images. Needs no download."""
    from peerward_agent.cli.live import live_display
    from peerward_agent.harness import simulation
    from peerward_agent.harness.demo import explain_one, prepare_demo

    note("Three sites train one model over encrypted links. All images are synthetic.")
    if gui:
        _in_the_window()
        return
    with live_display() as display:
        job = prepare_demo(out_folder(out), compare, display.progress)
        results = simulation.simulate(job, display)
        shown = explain_one(job, display.progress)
    print_results(results | {"attention_map": str(shown)}, out, as_json)
    note(f"Map:    {shown}")
    note(f"\nTry: peerward predict {out / 'model.safetensors'} {out / 'synthetic' / 'test'}")


def _in_the_window() -> None:
    from peerward_agent.control.launch import open_window
    from peerward_agent.harness.live_demo import live_demo

    require_qt()
    with ExitStack() as running:
        with progress_bars() as progress:
            sites = running.enter_context(live_demo(progress))
        note("The demo's sites end when you close the window.")
        open_window(sites[0].home, "--no-start", "--page", "monitor")
