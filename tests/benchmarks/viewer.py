"""How long the viewer takes to show a map, and how long its window ever stalls.

    python -m tests.benchmarks.viewer WORK [RADIOGRAPH...]

It needs a display, or `xvfb-run`. The networks have random weights, which cost the same as any.
"""

import argparse
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image
from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtWidgets import QApplication

from peerward_agent.startup import collect_garbage_seldom
from peerward_gui.theme.current import theme
from peerward_gui.viewer.page import ViewerPage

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


def until(page, condition):
    began, loop = time.perf_counter(), QEventLoop()
    timer = QTimer(interval=5)
    timer.timeout.connect(lambda: (condition() or page.banner.isVisible()) and loop.quit())
    timer.start()
    loop.exec()
    timer.stop()
    assert not page.banner.isVisible(), page.banner.label.text()
    return time.perf_counter() - began


def seconds_to_map(page, act):
    canvas, was = page.stage.main.canvas, page.session.reading

    def painted():
        opinion = page.session.opinion(page.session.models.main)
        ready = page.session.reading is not was and opinion.layers and canvas.opinion.layers
        return ready and canvas.scene and not canvas.repaint()

    began = time.perf_counter()
    act()
    until(page, painted)
    return time.perf_counter() - began


def time_maps(page, work, given):
    files = [work / "large" / f"{number}.dcm" for number in range(RADIOGRAPHS)]
    opened = [seconds_to_map(page, lambda f=f: page.open_files([f])) for f in files[:ALONE] + given]
    print(f"  opened, {SIDE} pixels: {spread(opened[:ALONE])}")
    for file, seconds in zip(given, opened[ALONE:], strict=True):
        print(f"  opened, {file.name}: {seconds:.2f} s")
    seconds_to_map(page, lambda: page.open_files(files[ALONE:]))
    last = page.session.worklist.entries[-3:]
    picked = [seconds_to_map(page, lambda e=e: page.session.select(e)) for e in last]
    print(f"  picked while the worklist is being scored: {spread(picked)}")


def time_stalls(page, work, seconds):
    """A reader who never rests: scrolling, sorting, windowing and changing case."""
    session, view, gaps, turns = page.session, page.worklist.view, [], count()
    last = [time.perf_counter(), time.thread_time()]

    def tick():
        now = time.perf_counter(), time.thread_time()
        gaps.append((now[0] - last[0], now[1] - last[1]))
        last[:] = now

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

    clock, reader = QTimer(interval=2), QTimer(interval=200)
    clock.setTimerType(Qt.TimerType.PreciseTimer)
    clock.timeout.connect(tick), reader.timeout.connect(fidget)
    clock.start(), reader.start()
    page.open_files([work / "many"])
    listed = until(page, lambda: not session.listing)
    worklist, end = session.worklist, time.monotonic() + seconds
    took = until(page, lambda: worklist.scored == len(worklist.entries) or time.monotonic() > end)
    clock.stop(), reader.stop()
    wall, processor = 1000 * np.array(gaps).T
    print(f"  {len(worklist.entries):,} listed in {listed:.1f} s")
    print(f"  {worklist.scored:,} scored in {took:.0f} s")
    print(f"  longest stall: {wall.max():.0f} ms; of processor time, {processor.max():.0f} ms")


def spread(seconds):
    return f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("radiographs", type=Path, nargs="*")
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--only", choices=["maps", "stalls"])
    parser.add_argument("--seconds", type=float, default=180, help="the most to score for")
    given = parser.parse_args()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(prepare, given.work, given.cases).result()
    collect_garbage_seldom()  # as the window does
    app = QApplication([])
    theme().choose("dark")
    for number, name in enumerate(MODELS):
        if given.only not in (None, "stalls" if name == "tiny" else "maps"):
            continue
        page = ViewerPage(given.work / "home")
        theme().dress(page)
        page.resize(1700, 1040)
        page.show()
        try:
            page.open_files([given.work / f"{number}.safetensors"])
            loaded = until(page, lambda page=page: page.session.models.main.model)
            print(f"{name}: loaded in {loaded:.1f} s", flush=True)
            if name == "tiny":
                time_stalls(page, given.work, given.seconds)
            else:
                time_maps(page, given.work, given.radiographs)
        finally:
            page.session.close()
            page.close()
    app.quit()


if __name__ == "__main__":
    main()
