"""The window on large inputs: its first useful paints, its stalls, and what watching costs.

    xvfb-run -s "-screen 0 1920x1080x24" python -m tests.benchmarks.window [--shots DIR]

The daemon is real. Its study has 19 other sites and 1,000 rounds of signed, made-up scores, gains
two rounds a second, and ends with 5,000 test patients. Its audit trail has 19,000 entries.
The data check reads 5,000 small radiographs, and the viewer opens a CT of 300 slices of 512 pixels.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from peerward_agent.control import rendezvous
from peerward_agent.control.launch import PEERWARD
from peerward_gui.screens import SCREENS
from peerward_gui.theme.current import theme
from tests.gui.driving import idle, opened
from tests.gui.timing import fresh_application, print_figures, seconds_until, stalls

SITES, ROUNDS, IMAGES, SLICES = 19, 1000, 5000, 300
WATCHED_FOR = 4
AT_FIRST_PAINT = """
import os, sys, time
if "peerward_gui" in sys.orig_argv:
    from peerward_gui.window import Window
    def painted(self, event):
        print(time.time(), flush=True)
        os._exit(0)
    Window.paintEvent = painted
"""


def write_inputs(folder):
    """In a process of its own, since PyTorch in this one would slow its garbage collector."""
    import numpy as np
    from PIL import Image

    from tests.agent.imaging.encodings import as_bytes
    from tests.agent.imaging.exports import chest, ct_slice, picture, write
    from tests.gui.viewer.looking import model_file, tiny

    (folder / "images").mkdir()
    for number in range(IMAGES):
        image = Image.fromarray(picture(number, (128, 128)))
        image.save(folder / "images" / f"{number}.png", compress_level=1)
    rows = (f"images/{n}.png,{('normal', 'viral')[n % 2]},P{n // 2}" for n in range(IMAGES))
    write(folder / "labels.csv", "\n".join(["image,label,patient", *rows]))
    stretch = np.arange(512) * 96 // 512
    for number, depth in enumerate(np.linspace(-60, 60, SLICES).tolist()):
        units = chest(depth)[np.ix_(stretch, stretch)]
        write(folder / "ct" / f"IM{number}", as_bytes(ct_slice(units, round(depth, 2))))
    model_file(folder / "model.safetensors", tiny())


def first_paint(home, folder):
    """From starting `peerward gui`."""
    (folder / "sitecustomize.py").write_text(AT_FIRST_PAINT)
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    began, command = time.time(), [*PEERWARD, "gui", "--no-discovery", "--home", home]
    return float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path})) - began


class Tour:
    def __init__(self, person, daemon, folder, figures, shots):
        self.person, self.window, self.folder = person, person.window, folder
        self.daemon, self.figures, self.shots = daemon, figures, shots

    @contextmanager
    def step(self, name):
        """With what follows from it in the next moment."""
        with stalls(self.figures, name):
            yield
            idle(300)
        if self.shots:
            self.window.grab().save(str(self.shots / f"{name.replace(' ', '-')}.png"))

    def time(self, name, condition, act=lambda: None):
        self.figures[name] = seconds_until(lambda: condition() and not self.window.repaint(), act)

    def open(self, screen, useful=lambda page: True):
        def shown():
            page = self.window.pages.get(screen)
            return page is self.window.page and useful(page)

        self.time(f"{screen}: first useful paint", shown, self.window.sidebar.buttons[screen].click)
        return self.window.page

    def watch(self, name):
        """The daemon's includes making up the rounds, which "no window" gives alone."""
        before = time.process_time(), daemon_time(self.daemon)
        idle(1000 * WATCHED_FOR)
        after = time.process_time(), daemon_time(self.daemon)
        for who, then, now in zip(("window", "daemon"), before, after, strict=True):
            self.figures[f"{name}: the {who}'s processor, each second"] = (now - then) / WATCHED_FOR

    def peers(self):
        with self.step("peers"):
            self.open("peers", lambda page: page.table.rows)
            idle(1200)  # a speed takes two polls
        self.watch("peers")

    def studies(self):
        with self.step("studies"):
            page = self.open("studies", lambda page: page.table.rows)
        with self.step("a study"):
            click = partial(self.person.clicks, page.table, 0)
            self.time("a study: first useful paint", lambda: page.review.plan.isVisible(), click)
        page.review.back.click()
        with self.step("the form"):
            page.propose.click()
            idle(100)
            page.form.more.click()

    def monitor(self):
        def drawn(page):
            return sum(len(line.x) for line in page.charts["loss"].plot.lines.values())

        with self.step("monitor"):
            page = self.open("monitor", lambda page: drawn(page) >= SITES * ROUNDS)
            self.person.clicks(page.sites, 3)
            idle(2000)
        self.watch("monitor")
        self.window.showMinimized()
        self.watch("minimised")
        self.window.showNormal()

    def privacy(self):
        with self.step("privacy"):
            self.open("privacy", lambda page: len(page.study.audit.rows) >= ROUNDS)
        self.watch("privacy")

    def audit(self):
        with self.step("audit"):
            page = self.open("audit", lambda page: page.table.rows)
            self.time("audit: then the whole trail", lambda: len(page.table.rows) >= SITES * ROUNDS)
            rows, newest = page.table.rows, page.table.rows[0]
            search = partial(page.search.setText, "hospital 7")
            self.time("audit: a search", lambda: len(page.table.rows) < len(rows) / 10, search)
            page.search.clear()
            seconds_until(lambda: len(page.table.rows) == len(rows))
            idle(600)
            self.time("audit: refresh", lambda: page.table.rows[0] != newest, page.reload.click)

    def results(self):
        (self.folder / "finish").touch()
        seconds_until(lambda: self.window.link.studies[0]["state"] == "done")
        with self.step("results"):
            self.open("results", lambda page: page.scores.isVisible())
        self.watch("results, with no study running")

    def data(self):
        with self.step("data"):
            page = self.open("data")
            enter = partial(
                self.person.enters, page.forms[0].table.edit, self.folder / "labels.csv"
            )
            self.time("data: a table's columns", page.matching.isVisible, enter)
            for name in "data: the check", "data: the check again":
                self.time(name, lambda: page.checking.banner.isVisible(), page.check.click)
                assert page.findings.images.value.text() == f"{IMAGES:,}", self.person.reads()

    def viewer(self):
        viewer = self.open("viewer").viewer
        session, canvas = viewer.session, viewer.stage.main.canvas
        viewer.open_files([self.folder / "model.safetensors"])
        seconds_until(lambda: session.models.main.model)
        with self.step("CT"):
            drop = partial(viewer.open_files, [self.folder / "ct"])
            self.time("CT: first slice", lambda: canvas.scene, drop)
            self.time("CT: then its map", self.person.sees_a_map)
            self.time("CT: then every slice", lambda: len(session.picture.planes) == SLICES)
            began = time.thread_time()
            for number in range(SLICES):
                session.scroll_to(number)
                idle(1)
            used = time.thread_time() - began
            self.figures["CT: processor, each slice scrolled"] = used / SLICES
        self.watch("viewer")

    def pacs(self):
        with self.step("pacs"):
            self.open("pacs")

    def theme(self):
        with self.step("another theme, on every screen"):
            theme().choose("dark")
            for screen in self.window.pages:
                idle(100)
                self.window.sidebar.buttons[screen].click()


STOPS = ["peers", "studies", "monitor", "privacy", "audit", "results", "data", "viewer", "pacs"]
assert set(STOPS) == set(SCREENS)


def daemon_time(daemon):
    return sum(psutil.Process(daemon.pid).cpu_times()[:2])


def measure(stops=(*STOPS, "theme"), shots=None):
    """Seconds, by name."""
    with fresh_application() as name:
        folder, home = Path(name), Path(name, "home")
        command = [sys.executable, "-m", "tests.gui.crowd", home, str(SITES), str(ROUNDS)]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as daemon:
            if {"data", "viewer"} & set(stops):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    pool.submit(write_inputs, folder).result()
            while not rendezvous.find(home):
                assert daemon.poll() is None
                time.sleep(0.1)
            began, used = time.perf_counter(), daemon_time(daemon)
            figures = {"first paint": median(first_paint(home, folder) for _ in range(5))}
            alone = (daemon_time(daemon) - used) / (time.perf_counter() - began)
            figures["no window: the daemon's processor, each second"] = alone
            with opened(home, may_start=False) as person:
                person.window.resize(1920, 1080)
                tour = Tour(person, daemon, folder, figures, shots)
                for stop in stops:
                    getattr(tour, stop)()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=STOPS, default=[*STOPS, "theme"])
    parser.add_argument("--shots", type=Path, metavar="DIR", help="Also save each screen there.")
    given = parser.parse_args()
    print_figures(measure(given.only, given.shots))


if __name__ == "__main__":
    main()
