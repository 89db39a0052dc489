"""Retrieval from a real Orthanc: the same arrays as from the files, and the time beside getscu's.

python -m tests.benchmarks.pacs same|speed [--small N] [--full N] [--runs N]

Needs root on Linux, as Orthanc runs in a network namespace of its own. Peerward's time is that of
the whole command, `data check`, from an empty cache.
"""

import argparse
import csv
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from pydicom import dcmread, uid

from peerward_agent.imaging import scanners
from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.ingest import ingest
from peerward_agent.progress import silent
from tests.agent.imaging.encodings import as_bytes
from tests.agent.imaging.exports import SHARED, write
from tests.agent.pacs.exams import arrays
from tests.agent.pacs.orthanc import WAYS, Orthanc, private_loopback
from tests.benchmarks import reference_as_dicom
from tests.sites import peerward

FULL_SIZE = 2048, 2500
GETSCU = shutil.which("getscu", path=os.defpath)
"""dcmtk's. pynetdicom puts one of the same name into the environment."""


def reference_task(folder, most):
    """Each site's files, as (dataset, label)."""
    reference_as_dicom.convert(folder)
    for name, *_ in reference_as_dicom.SITES:
        with (folder / f"{name}.csv").open(newline="") as stream:
            rows = list(csv.DictReader(stream))[:most]
        yield name, [(dcmread(folder / row["image"], force=True), row["label"]) for row in rows]


def uncompressed(most, size=None):
    """The reference task's pictures as getscu can fetch them. It offers all syntaxes in one
    context, so Orthanc would have to convert a compressed file, which for JPEG 2000 it cannot."""
    rng, rows = np.random.default_rng(0), []
    for name, *_ in reference_as_dicom.SITES:
        with (SHARED / "cxr" / f"{name}.csv").open(newline="") as stream:
            rows += csv.DictReader(stream)
    for number, row in enumerate(rows[:most]):
        with Image.open(SHARED / "cxr" / row["image"]) as jpeg:
            grey = np.asarray(jpeg.convert("L").resize(size or jpeg.size))
        if size:
            grey = grey ^ rng.integers(0, 2, grey.shape, np.uint8)
        yield scanners.radiograph(grey, 0, f"{size and 'full'}-{number}", "From JPEG"), row["label"]


def load(pacs, folder, name, images):
    """Into the PACS and into a folder. Gives the table of accession numbers, and the exams."""
    lines, exams = ["accession,label"], []
    for number, (image, label) in enumerate(images):
        image.AccessionNumber = f"{name[-6:]}-{number}"
        syntax = image.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
        image.file_meta.TransferSyntaxUID = syntax
        pacs.load([write(folder / name / str(number), as_bytes(image)).read_bytes()])
        lines.append(f"{image.AccessionNumber},{label}")
        exams.append(image.StudyInstanceUID)
    return write(folder / f"{name}-accessions.csv", "\n".join(lines)), exams


def cached(table, home, **source):
    ingest(DataSource(path=table, **source), None, home / "cache", home / "cases", silent)
    return arrays(Cases.load(home / "cases"))


def timed(pacs, run):
    """Seconds on the clock, of the client's processors, and of Orthanc's."""

    def now():
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        server = psutil.Process(pacs.process.pid).cpu_times()
        return np.array([time.monotonic(), sum(children[:2]), sum(server[:2])])

    with tempfile.TemporaryDirectory(dir=pacs.folder) as name:
        began = now()
        run(Path(name))
        return now() - began


def compare(pacs, title, table, exams, runs):
    def getscu(out):
        """At its quickest: given the UIDs, 500 to a request, and writing files as they come."""
        for start in range(0, len(exams), 500):
            listed = "\\".join(exams[start : start + 500])
            words = [GETSCU, "-S", "+B", "-pdu", "131072", "-aet", "PEERWARD", "-aec", "ARCHIVE"]
            words += ["-k", "QueryRetrieveLevel=STUDY", "-k", f"StudyInstanceUID={listed}"]
            assert not subprocess.call([*words, "-od", out, "127.0.0.1", str(pacs.dicom)])
        assert len(list(out.iterdir())) == len(exams)

    def ours(way):
        def run(home):
            pacs.known_to(home, way)
            shown = peerward("data", "check", table, "--pacs", way, "--home", home).stdout
            assert "not found" not in shown

        return run

    clients = {"getscu": getscu} | {way: ours(way) for way in WAYS}
    times = {name: [] for name in clients}
    for _ in range(runs):
        for name, run in clients.items():
            times[name].append(timed(pacs, run))
    print(f"{title}: {len(exams)} exams", flush=True)
    base = statistics.median(each[0] for each in times["getscu"])
    for name, each in times.items():
        wall, client, server = np.median(each, axis=0)
        print(
            f"  {name:<7}{wall:7.2f} s {wall / base:5.2f} x getscu;"
            f" processor time {client:.2f} s, and {server:.2f} s in Orthanc",
            flush=True,
        )


def same_arrays(folder, given):
    with Orthanc(folder / "encodings") as pacs:
        for site, images in reference_task(folder / "reference", given.small):
            table, _ = load(pacs, folder, site, images)
            expected = cached(table, folder / f"{site}-files", images=folder / site)
            for way in WAYS:
                home = folder / f"{site}-{way}"
                assert cached(table, home, pacs=pacs.known_to(home, way)) == expected
            print(
                f"{site}: {len(expected)} cases, the same from the files and each way", flush=True
            )


def speed(folder, given):
    with Orthanc(folder / "uncompressed") as pacs:
        small = load(pacs, folder, "small", uncompressed(given.small))
        full = load(pacs, folder, "full", uncompressed(given.full, FULL_SIZE))
        for setting in "as dcmtk and Orthanc come", "with TCP_NODELAY=1 for both":
            compare(pacs, f"The reference task, {setting}", *small, given.runs)
            compare(pacs, f"2048 x 2500 pixels, {setting}", *full, given.runs)
            # Without it, getscu and Orthanc mostly wait for each other's acknowledgements.
            os.environ["TCP_NODELAY"] = "1"
            pacs.kill()
            pacs.start()


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("check", choices=["same", "speed"])
    options.add_argument("--small", type=int, help="the most small exams; default: all")
    options.add_argument("--full", type=int, default=200, help="how many full-size exams")
    options.add_argument("--runs", type=int, default=3)
    given = options.parse_args()
    os.environ.pop("TCP_NODELAY", None)
    with tempfile.TemporaryDirectory() as name, private_loopback():
        (same_arrays if given.check == "same" else speed)(Path(name), given)


if __name__ == "__main__":
    main()
