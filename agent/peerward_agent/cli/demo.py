"""`peerward demo`: three sites on generated images."""

from pathlib import Path

from peerward_agent.cli.options import Home, Json
from peerward_agent.cli.output import note
from peerward_agent.cli.simulate import Compare, Out, out_folder, print_results


def demo(
    out: Out = Path("peerward-demo"),
    compare: Compare = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Train across three sites, on synthetic chest images. Needs no download."""
    from peerward_agent.cli.live import live_display
    from peerward_agent.harness import simulation
    from peerward_agent.harness.demo import explain_one, prepare_demo

    note("Three sites train one model over encrypted links. All images are synthetic.")
    with live_display() as display:
        job = prepare_demo(out_folder(out), compare, display.progress)
        results = simulation.simulate(job, display)
        shown = explain_one(job, display.progress)
    print_results(results | {"attention_map": str(shown)}, out, as_json)
    note(f"Map:    {shown}")
    note(f"\nTry: peerward predict {out / 'model.safetensors'} {out / 'synthetic' / 'test'}")
