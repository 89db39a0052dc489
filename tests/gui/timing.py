"""What the benchmarks of the window share."""

import tempfile
import time
from contextlib import contextmanager
from functools import cache

from PySide6.QtCore import QEventLoop, QSettings, Qt, QTimer

from peerward_gui.__main__ import application

_application = cache(application)


@contextmanager
def fresh_application():
    """With no remembered layout. Gives a folder to work in."""
    _application()
    with tempfile.TemporaryDirectory() as folder:
        QSettings.setDefaultFormat(QSettings.Format.IniFormat)
        QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, folder)
        yield folder


def seconds_until(condition, act=lambda: None, patience=600):
    began, loop, timer = time.perf_counter(), QEventLoop(), QTimer(interval=5)
    act()
    timer.timeout.connect(lambda: condition() and loop.quit())
    timer.start()
    QTimer.singleShot(1000 * patience, loop, lambda: loop.exit(1))
    gave_up = loop.exec()
    timer.stop()
    assert not gave_up, "gave up waiting"
    return time.perf_counter() - began


@contextmanager
def stalls(figures, name):
    """The longest gap between ticks of a 2 ms timer. Its processor time holds on a busy machine."""
    ticks, timer = [], QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)

    def tick():
        ticks.append((time.perf_counter(), time.thread_time()))

    timer.timeout.connect(tick)
    timer.start()
    tick()
    yield
    tick()
    timer.stop()
    for clock, kind in zip(zip(*ticks, strict=True), ("", ", processor"), strict=True):
        figures[f"{name}: longest stall{kind}"] = max(map(float.__sub__, clock[1:], clock))


def print_figures(figures):
    for name, seconds in figures.items():
        print(f"{seconds:9.3f} s  {name}")
