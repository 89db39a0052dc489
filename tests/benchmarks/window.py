"""How soon the window shows, and the longest stall of its event loop in a large study.

    xvfb-run -s "-screen 0 1920x1080x24" python -m tests.benchmarks.window [--shots DIR]

The daemon is real. Its study has 19 other sites and 500 rounds of signed, made-up scores, and gains
two rounds a second. A stall is a gap between ticks of a 2 ms timer, opening the screen included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from PySide6.QtCore import QSettings, Qt, QTimer

from peerward_agent.control import rendezvous
from peerward_agent.control.launch import PEERWARD
from peerward_gui.__main__ import application
from peerward_gui.screens import SCREENS
from peerward_gui.theme.current import theme
from tests.gui.driving import idle, opened

SITES, ROUNDS = 19, 500
AT_FIRST_PAINT = """
import os, sys, time
if "peerward_gui" in sys.orig_argv:
    from peerward_gui.window import Window
    def painted(self, event):
        print(time.time(), flush=True)
        os._exit(0)
    Window.paintEvent = painted
"""


def first_paint(home, folder):
    """From starting `peerward gui`. With the processor time of both of its processes."""
    (folder / "sitecustomize.py").write_text(AT_FIRST_PAINT)
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    began, used = time.time(), sum(os.times()[2:4])
    command = [*PEERWARD, "gui", "--no-discovery", "--home", home]
    painted = float(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}))
    return painted - began, sum(os.times()[2:4]) - used


class Stalls:
    def __init__(self):
        self.last, self.worst = self.clocks(), (0, 0, 0)
        self.timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
        self.timer.timeout.connect(self.tick)
        self.timer.start()

    def clocks(self):
        return time.perf_counter(), time.process_time(), time.thread_time()

    def tick(self):
        before, self.last = self.last, self.clocks()
        gaps = (now - then for now, then in zip(self.last, before, strict=True))
        self.worst = tuple(map(max, self.worst, gaps))

    def report(self, what):
        print(f"{what:<24}" + "".join(f"{1000 * gap:>12.0f}" for gap in self.worst), flush=True)
        self.last, self.worst = self.clocks(), (0, 0, 0)


def tour(person, shots):
    person.window.resize(1920, 1080)
    idle(0)
    stalls = Stalls()
    print(f"{'Longest stall, ms':<24}{'wall':>12}{'all threads':>12}{'its thread':>12}")

    def stay(what, seconds=2):
        idle(1000 * seconds)
        stalls.report(what)
        if shots:
            person.window.grab().save(str(shots / f"crowd-{what.replace(' ', '-')}.png"))
            stalls.last = stalls.clocks()

    for screen in SCREENS:
        page = person.goes_to(screen)
        stay(screen, 8 if screen == "monitor" else 3)
        if screen == "monitor":
            assert sum(len(line.x) for line in page.charts["loss"].plot.lines.values()) >= 9500
            person.clicks(page.sites, 3)
            stay("monitor with one site")
        if screen == "studies":
            person.clicks(page.table, 0)
            stay("a study")
            page.review.back.click()
            idle(50)
            page.propose.click()
            stay("the form")
            page.form.more.click()
            stay("every setting")
        if screen == "audit":
            person.until(lambda page=page: len(page.table.rows) >= SITES * ROUNDS)
            person.types(page.search, "hospital 7")
            stay("audit search")
    theme().choose("dark")
    stay("changing the theme")
    for screen in SCREENS:
        person.goes_to(screen)
        stay(f"{screen}, restyled")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shots", type=Path, metavar="DIR", help="Also save each screen there.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, home = Path(name), Path(name, "home")
        command = [sys.executable, "-m", "tests.gui.crowd", home, str(SITES), str(ROUNDS)]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as daemon:
            while not rendezvous.find(home):
                assert daemon.poll() is None
                time.sleep(0.1)
            wall, used = zip(*(first_paint(home, folder) for _ in range(5)), strict=True)
            print(f"First paint: median {median(wall):.2f} s, longest {max(wall):.2f} s,", end="")
            print(f" processor {median(used):.2f} s")
            app = application()
            QSettings.setDefaultFormat(QSettings.Format.IniFormat)
            QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, name)
            with opened(home, may_start=False) as person:
                tour(person, given.shots)
            app.quit()


if __name__ == "__main__":
    main()
