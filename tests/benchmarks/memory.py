"""A site's peak memory, with more sites and with more images.

It is the sum of the peak resident sizes of a daemon and its worker, mapped files included, at the
site where that is largest. Linux only.
"""

import re
import tempfile
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from tests.benchmarks import reference
from tests.benchmarks.running import RESNET, deal, simulate

IMAGES = 64


def watch(peaks, done):
    while not done.wait(0.5):
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, OSError, TypeError):
                words, status = process.cmdline(), Path(f"/proc/{process.pid}/status").read_text()
                if "run" in words or "--multiprocessing-fork" in words:
                    site = process.pid if "run" in words else process.ppid()
                    peaks[site][process.pid] = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1000


def megabytes(tables, work):
    peaks, done = defaultdict(dict), threading.Event()
    threading.Thread(target=watch, args=(peaks, done)).start()
    try:
        model = {"backbone": RESNET, "image_size": reference.SIZE}
        simulate(work, tables, model=model, training={"rounds": 3})
    finally:
        done.set()
    return max(sum(site.values()) for site in peaks.values())


def measure(folder, work):
    with tempfile.TemporaryDirectory(dir=work) as at:
        everything = [folder / "skewed-test.csv", *reference.tables(folder)]
        few, sites, images = (
            megabytes(deal(everything, count, size, at), work)
            for count, size in ((3, IMAGES), (19, IMAGES), (3, 10 * IMAGES))
        )
    return {
        f"3 sites of {IMAGES} images: MB": few,
        "19 sites: MB": sites,
        "19 sites: times as much": sites / few,
        "ten times the images: MB": images,
        "ten times the images: times as much": images / few,
    }
