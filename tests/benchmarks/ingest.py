"""How fast `peerward data check` reads, and how that scales. Run it on an idle machine.

python -m tests.benchmarks.ingest speed WORK [--images 2000] [--compression jpeg-2000]
python -m tests.benchmarks.ingest scale WORK [--counts 5000 50000]

WORK keeps the generated files between runs: about 7 MB an image for `speed`.
"""

import argparse
import json
import shutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pydicom
from PIL import Image

from peerward_agent.imaging import scanners, synthetic
from tests.agent.imaging.encodings import COMPRESSED, as_bytes, compress
from tests.agent.imaging.exports import SHARED, write

SIZE = 280
"""What `data check` scales to when it is given no study."""
PEERWARD = [sys.executable, "-c", "from peerward_agent.cli.main import main; main()"]


def write_table(folder, count, make):
    lines = ["image,label,patient"]
    for at in range(count):
        name = f"{at // 1000}/{at}.dcm"
        if not (folder / name).exists():
            write(folder / name, make(at))
        lines.append(f"{name},{synthetic.CLASSES[at % 3]},P{at // 2}")
    return write(folder / f"{count}.csv", "\n".join(lines))


def full_size(compression):
    """A real radiograph of 1,955 by 1,841 pixels, shifted so that no two files are the same."""
    real = SHARED / "dicom" / "RG1_UNCR.dcm"
    pixels = pydicom.dcmread(real).pixel_array

    def make(at):
        image = pydicom.dcmread(real)
        image.PixelData = np.roll(pixels, (8 * (at // 200), 8 * (at % 200)), (0, 1)).tobytes()
        if compression:
            compress(image, compression)
        return as_bytes(image)

    return make


def small(at):
    coarse = np.random.default_rng(at).integers(0, 256, (8, 8), np.uint8)
    grey = np.asarray(Image.fromarray(coarse).resize((192, 192)))
    return as_bytes(scanners.radiograph(grey, 0, f"P{at // 2}", synthetic.NOTICE))


def check(table, home):
    """Seconds of the whole command, and the peak memory of all its processes together."""
    command = [*PEERWARD, "data", "check", str(table), "--home", str(home), "--json"]
    ended, peaks = threading.Event(), [0]

    def watch(pid):
        while not ended.wait(0.1):
            with suppress(psutil.Error):
                family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
                peaks.append(sum(member.memory_info().rss for member in family))

    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        threading.Thread(target=watch, args=[process.pid], daemon=True).start()
        output, _ = process.communicate()
    seconds = time.perf_counter() - began
    ended.set()
    assert (process.returncode, json.loads(output)["skipped"]) == (0, [])
    return seconds, max(peaks)


def twice(table, work):
    home = work / "home"
    shutil.rmtree(home, ignore_errors=True)
    (first, peak), (second, _) = check(table, home), check(table, home)
    shutil.rmtree(home)
    print(f"  first run   {first:7.2f} s, {peak / 1e6:.0f} MB at most")
    print(f"  second run  {second:7.2f} s, {second / first:.1%} of the first")
    return first


def speed(work, count, compression):
    folder = work / (compression or "uncompressed")
    table = write_table(folder, count, full_size(compression))
    paths = [folder / line.split(",")[0] for line in table.read_text().splitlines()[1:]]
    for path in paths:
        path.read_bytes()
    print(f"{count:,} full-size radiographs, {compression or 'uncompressed'}")
    first = twice(table, work)
    from tests.benchmarks.plain_predict import plain_picture

    sample, began = paths[:200], time.perf_counter()
    for path in sample:
        plain_picture(path, SIZE)
    plain = (time.perf_counter() - began) * count / len(sample)
    print(f"  plain loop  {plain:7.2f} s (from {len(sample)}), {plain / first:.1f} times as long")


def scale(work, counts):
    for count in counts:
        table = write_table(work / "small", count, small)
        print(f"{count:,} small DICOM files")
        print(f"  an image    {twice(table, work) / count * 1000:7.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "scale"])
    parser.add_argument("work", type=Path)
    parser.add_argument("--images", type=int, default=2000)
    parser.add_argument("--compression", choices=list(COMPRESSED))
    parser.add_argument("--counts", type=int, nargs="+", default=[5000, 50_000])
    given = parser.parse_args()
    if given.what == "speed":
        speed(given.work, given.images, given.compression)
    else:
        scale(given.work, given.counts)
