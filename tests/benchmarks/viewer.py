"""How long the viewer takes to show a map, and how long its window ever stalls.

    xvfb-run -s "-screen 0 1920x1080x24" python -m tests.benchmarks.viewer [RADIOGRAPH...]

The networks have random weights, which cost the same as any.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path
from statistics import median

import numpy as np
from PIL import Image
from PySide6.QtCore import QTimer

from peerward_gui.theme.current import theme
from peerward_gui.viewer.page import ViewerPage
from tests.gui.timing import fresh_application, print_figures, seconds_until, stalls

MODELS = {
    "DINOv2-small (standard)": 'recipe = "standard"\n[model]',
    "ResNet-18, 224 pixels": '[model]\nbackbone = "resnet18"\nimage_size = 224\ntrain = "all"',
    "tiny": '[model]\nbackbone = "test_resnet"\nimage_size = 48\ntrain = "all"',
}
SIDE, RADIOGRAPHS, ALONE = 2048, 24, 5


def prepare(work, cases):
    """In a process of its own, since PyTorch in this one would slow its garbage collector."""
    from peerward_agent.imaging.scanners import write_radiograph
    from peerward_agent.imaging.synthetic import radiograph
    from peerward_agent.study_file import read_study_file
    from tests.gui.viewer.looking import model_file

    rng = np.random.default_rng(0)
    for name in "large", "many":
        (work / name).mkdir(parents=True, exist_ok=True)
    for number in range(RADIOGRAPHS):
        large = Image.fromarray(radiograph(["pneumonia"], rng)).resize((SIDE, SIDE))
        write_radiograph(work / "large" / f"{number}.dcm", np.asarray(large), 0, f"P{number}", "")
    for number in range(1, cases):
        noise = rng.integers(0, 256, (48, 48), np.uint8)
        Image.fromarray(noise).save(work / "many" / f"{number}.png", compress_level=0)
    (work / "many" / "0.dcm").write_bytes((work / "large" / "0.dcm").read_bytes())
    for number, model in enumerate(MODELS.values()):
        study = f'name = "timed"\nclasses = ["a", "b", "c"]\n{model}\npretrained = false'
        (work / "study.toml").write_text(study)
        model_file(work / f"{number}.safetensors", read_study_file(work / "study.toml"))


def until(page, condition, act=lambda: None):
    seconds = seconds_until(lambda: condition() or page.banner.isVisible(), act)
    assert not page.banner.isVisible(), page.banner.label.text()
    return seconds


def seconds_to_map(page, act):
    canvas, was = page.stage.main.canvas, page.session.reading

    def painted():
        opinion = page.session.opinion(page.session.models.main)
        ready = page.session.reading is not was and opinion.layers and canvas.opinion.layers
        return ready and canvas.scene and not canvas.repaint()

    return until(page, painted, act)


def time_maps(page, work, given):
    def opening(file):
        return seconds_to_map(page, lambda: page.open_files([file]))

    files = [work / "large" / f"{number}.dcm" for number in range(RADIOGRAPHS)]
    figures = {f"to the map of {SIDE:,} pixels, opened": median(map(opening, files[:ALONE]))}
    figures |= {f"to the map of {file.name}": opening(file) for file in given}
    seconds_to_map(page, lambda: page.open_files(files[ALONE:]))
    last = page.session.worklist.entries[-3:]
    picked = [seconds_to_map(page, lambda e=e: page.session.select(e)) for e in last]
    return figures | {"to the map, picked while the worklist is being scored": median(picked)}


def time_worklist(page, work):
    """A reader who never rests: scrolling, sorting, windowing and changing case."""
    session, view, turns, figures = page.session, page.worklist.view, count(), {}

    def fidget():
        turn, bar = next(turns), view.verticalScrollBar()
        bar.setValue(turn * 997 % (bar.maximum() + 1))
        if session.picture and session.picture.plane:
            session.viewport.drag_window((0, (-1) ** turn), session.picture.plane)
            page.stage.mirror()
        if turn % 10 == 0 and page.worklist.order.count():
            page.worklist.order.setCurrentIndex(turn % 3)
            page.worklist.order.activated.emit(turn % 3)
        if turn % 10 == 5 and (entries := session.worklist.entries):
            session.select(entries[0 if turn % 20 == 5 else turn * 997 % len(entries)])

    def scored():
        return session.worklist.scored == len(session.worklist.entries)

    reader = QTimer(interval=200)
    reader.timeout.connect(fidget)
    reader.start()
    with stalls(figures, "a long worklist"):
        page.open_files([work / "many"])
        figures["a long worklist: listed"] = until(page, lambda: not session.listing)
        figures["a long worklist: then scored"] = until(page, scored)
    reader.stop()
    return figures


def measure(radiographs=(), cases=10_000, only=None):
    """Seconds, by name."""
    figures = {}
    with fresh_application() as folder:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(prepare, work := Path(folder), 1 if only == "maps" else cases).result()
        theme().choose("dark")
        for number, name in enumerate(MODELS):
            if only not in (None, "worklist" if name == "tiny" else "maps"):
                continue
            page = ViewerPage(work / "home")
            theme().dress(page)
            page.resize(1700, 1040)
            page.show()
            try:
                page.open_files([work / f"{number}.safetensors"])
                own = {"loaded": until(page, lambda page=page: page.session.models.main.model)}
                if name == "tiny":
                    own |= time_worklist(page, work)
                else:
                    own |= time_maps(page, work, radiographs)
                figures |= {f"{name}: {what}": seconds for what, seconds in own.items()}
            finally:
                page.session.close()
                page.close()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("radiographs", type=Path, nargs="*")
    parser.add_argument("--cases", type=int, default=10_000, help="In the long worklist.")
    parser.add_argument("--only", choices=["maps", "worklist"])
    print_figures(measure(**vars(parser.parse_args())))


if __name__ == "__main__":
    main()
