"""A real Orthanc, read in each of the three ways."""

import gc
import logging
import threading
import time
from datetime import datetime, timedelta

import numpy as np
import psutil
import pytest

from peerward_agent.imaging import limits, scanners
from peerward_agent.imaging.decoding.rendering import Rendering
from peerward_agent.imaging.pacs import dimse, web
from peerward_agent.imaging.pacs import exam as exams
from peerward_agent.imaging.reopen import reopen
from peerward_protocol.errors import PeerwardError
from tests.agent.imaging.encodings import COMPRESSED, as_bytes, compress, with_pixels
from tests.agent.imaging.exports import picture, study, write
from tests.agent.pacs.exams import (
    TELLTALE,
    arrays,
    ct,
    exam,
    radiograph,
    reasons,
    report,
    table,
    take,
)
from tests.agent.pacs.orthanc import WAYS, Orthanc
from tests.sites import eventually

pytestmark = pytest.mark.usefixtures("warm_decoders")
each_way = pytest.mark.parametrize("way", WAYS)
PLAIN = [f"A{number}" for number in range(100, 130)]
VARIED = [f"A{number}" for number in (1, 2, 3, 4, 10, 11, 12, 13, 20, 21, 22, 24, 25)]


def images():
    yield from map(radiograph, range(100, 130))
    for number in 1, 2, 3, 4:
        image = scanners.radiograph(picture(number), number, "", "")
        image.update(exam(number))
        yield image
    # This Orthanc's dcmtk is older than HTJ2K.
    for number, syntax in enumerate((name for name in COMPRESSED if name != "htj2k"), start=10):
        image = radiograph(number)
        compress(image, syntax)
        yield image
    yield from ct(20)
    yield from ct(20, [-40, 0, 40], SeriesInstanceUID="1.2.3.20.2")
    yield report(20)
    yield radiograph(21, ViewPosition="PA")
    yield radiograph(21, 2100, ViewPosition="LL", SeriesInstanceUID="1.2.3.21.2")
    names = {"PatientName": f"{TELLTALE}^Jürgen", "PatientID": f"{TELLTALE}-Ø22"}
    yield radiograph(22, SpecificCharacterSet="ISO_IR 100", **names)
    yield radiograph(23, SpecificCharacterSet="ISO_IR 100", AccessionNumber="Ä-23")
    yield radiograph(24, SpecificCharacterSet="ISO_IR 192", PatientName=f"{TELLTALE}^山田=やまだ")
    yield with_pixels(picture(25, (700, 900)), **exam(25))  # It takes several PDUs.
    yield report(30)
    yield radiograph(31, AccessionNumber="TWICE")
    yield radiograph(32, AccessionNumber="TWICE")
    yield radiograph(33, SOPInstanceUID="1.2.3.33.1.1")
    damaged = radiograph(34)
    damaged.PixelData = damaged.PixelData[:100]
    yield damaged


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    for number, image in enumerate(images()):
        write(folder / f"IM{number}", as_bytes(image))
    return folder


@pytest.fixture(scope="module")
def pacs(loopback, export, tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc")) as running:
        running.load(file.read_bytes() for file in export.iterdir())
        yield running


@pytest.fixture
def asked(monkeypatch):
    """Each real request, as it is made."""
    requests = []
    for link in dimse.DimseLink, web.WebLink:
        for name in "find", "fetch":

            def noting(self, *arguments, real=getattr(link, name), name=name):  # noqa: B008
                requests.append((name, time.monotonic(), arguments))
                return real(self, *arguments)

            monkeypatch.setattr(link, name, noting)
    return requests


@each_way
def test_a_pacs_gives_the_same_arrays_as_the_files(
    pacs, export, tmp_path, way, caplog, capfd, recwarn
):
    caplog.set_level(logging.DEBUG)
    labels = table(tmp_path / "labels.csv", VARIED)
    _, expected = take(labels, tmp_path / "files", images=export)
    findings, cases = take(labels, tmp_path, pacs=pacs.known_to(tmp_path, way))
    assert list(reasons(findings).values()) == ["another series of this exam was chosen"]
    assert len(cases) == len(VARIED) + 1
    assert sorted(arrays(cases)) == sorted(arrays(expected))
    assert f"{TELLTALE}-Ø22".casefold() in {case.patient for case in cases}
    said = caplog.text + "".join(capfd.readouterr()) + "".join(str(w.message) for w in recwarn)
    assert TELLTALE not in said
    assert "A20" not in said
    for file in tmp_path.rglob("*"):
        assert file.is_dir() or f"{TELLTALE}^".encode() not in file.read_bytes(), "a name was kept"


@each_way
def test_what_cannot_be_used_is_listed_and_a_pattern_is_never_sent(pacs, tmp_path, way, asked):
    patterns = ["*", "A1*", "A10?", "A1\\A2"]
    ids = ["A1", "A999", "A30", "TWICE", "A34", '"A2,A3"', "A" * 30, *patterns]
    findings, cases = take(
        table(tmp_path / "t.csv", ids), tmp_path, pacs=pacs.known_to(tmp_path, way)
    )
    why = reasons(findings)
    assert [case.image for case in cases] == ["A1"]
    assert why["A999"] == why["A2,A3"] == why["A" * 30] == "the PACS has nothing with this id"
    assert why["A30"] == "the exam has no radiograph or CT image"
    assert why["TWICE"] == "it fits the exams of several patients"
    assert "damaged" in why["A34"]
    assert all("pattern" in why[pattern] for pattern in patterns)
    assert not any(sign in str(arguments) for _, _, arguments in asked for sign in "*?")
    assert {a[0].study for name, _, a in asked if name == "fetch"} == {"1.2.3.1", "1.2.3.34"}


def test_an_accession_number_need_not_be_ascii(pacs, tmp_path):
    """Not over DICOMweb, where Orthanc itself finds nothing for it."""
    labels = table(tmp_path / "t.csv", ["Ä-23"])
    assert [c.image for c in take(labels, tmp_path, pacs=pacs.known_to(tmp_path, "get"))[1]] == [
        "Ä-23"
    ]


@each_way
def test_a_row_may_name_an_exam_a_series_or_an_image(pacs, tmp_path, way):
    rows = [
        "sop_uid,series_uid,study_uid,accession,patient,label",
        "1.2.3.33.1.1,,,,,normal",
        ",1.2.3.20.2,1.2.3.20,,,normal",
        ",,1.2.3.1,,,pneumonia",
        f",,,TWICE,{TELLTALE}-32,pneumonia",
        ",,1.2.3.*,,,normal",
    ]
    labels = write(tmp_path / "t.csv", "\n".join(rows))
    findings, cases = take(labels, tmp_path, pacs=pacs.known_to(tmp_path, way))
    found = [(case.patient.partition("-")[2], len(case.files)) for case in cases]
    assert found == [("33", 1), ("20", 3), ("1", 1), ("32", 1)]
    assert list(reasons(findings)) == ["1.2.3.*"]


@each_way
def test_a_case_is_reopened_from_the_pacs_at_full_size(pacs, export, tmp_path, way, decoders):
    labels, settings = table(tmp_path / "t.csv", ["A10", "A20"]), study()
    rendering, pictures = Rendering.of(settings.data, 32), []
    for source in {"images": export}, {"pacs": pacs.known_to(tmp_path, way)}:
        _, cases = take(labels, tmp_path, **source)
        found = dict(reopen(cases, {0: [0], 1: [2]}, rendering, decoders))
        pictures.append([found[index][0].pixels for index in (0, 1)])
    assert [one.shape for one in pictures[1]] == [(40, 48), (96, 96)]
    assert all(map(np.array_equal, *pictures))


@each_way
def test_retrieval_outlasts_a_restart_of_the_pacs(pacs, export, tmp_path, way, monkeypatch):
    link, fetched = web.WebLink if way == "web" else dimse.DimseLink, []
    real = link.fetch

    def fetch(self, target):
        fetched.append(target)
        if len(fetched) == 5:
            pacs.kill()
        return real(self, target)

    def restart(step, done, total):
        if step == f"Waiting for {way} to answer again" and pacs.process.poll() is not None:
            pacs.start()

    monkeypatch.setattr(link, "fetch", fetch)
    labels = table(tmp_path / "t.csv", PLAIN)
    findings, cases = take(labels, tmp_path, restart, pacs=pacs.known_to(tmp_path, way))
    assert sum(len(target.study.split("\\")) for target in fetched) > len(PLAIN)
    assert not findings.skipped
    assert arrays(cases) == arrays(take(labels, tmp_path / "files", images=export)[1])


def test_a_run_that_gave_up_goes_on_where_it_stopped(pacs, tmp_path, asked, monkeypatch):
    noting = dimse.DimseLink.fetch

    def fetch(self, target):
        if len(asked) == len(PLAIN) + 20:
            pacs.kill()
        return noting(self, target)

    monkeypatch.setattr(dimse.DimseLink, "fetch", fetch)
    monkeypatch.setattr(exams, "_FILES_A_GROUP", 1)
    labels = table(tmp_path / "t.csv", PLAIN)
    file = pacs.known_to(tmp_path, "get", patience=0, connections=1)
    try:
        with pytest.raises(PeerwardError, match=r"cannot be reached.*goes on where it stopped"):
            take(labels, tmp_path, pacs=file)
    finally:
        pacs.kill()
        pacs.start()
    asked.clear()
    assert len(take(labels, tmp_path, pacs=file)[1]) == len(PLAIN)
    assert {name for name, _, _ in asked} == {"fetch"}
    assert len(asked) <= 11, "one may have been with the decoder"
    asked.clear()
    assert len(take(labels, tmp_path, pacs=file)[1]) == len(PLAIN)
    assert not asked


def test_the_rate_holds_across_connections(pacs, tmp_path, asked):
    file, began = pacs.known_to(tmp_path, "web", rate=600, connections=3), time.monotonic()
    take(table(tmp_path / "t.csv", PLAIN[:5]), tmp_path, pacs=file)
    assert len(asked) == 10
    assert all(when >= began + 0.1 * n for n, (_, when, _) in enumerate(asked))


def test_outside_its_hours_the_pacs_is_left_alone_and_the_cache_serves(pacs, tmp_path, asked):
    def give_up(step, done, total):
        if step.startswith("Waiting"):
            raise LookupError(step)

    hours = "-".join(f"{datetime.now() + timedelta(hours=n):%H:%M}" for n in (2, 3))
    labels = table(tmp_path / "t.csv", [*PLAIN[:3], "A999"])
    with pytest.raises(LookupError, match=f"Waiting for get's hours, {hours}"):
        take(labels, tmp_path, give_up, pacs=pacs.known_to(tmp_path, "get", hours=hours))
    assert not asked
    take(labels, tmp_path, pacs=pacs.known_to(tmp_path, "get"))
    asked.clear()
    _, cases = take(labels, tmp_path, give_up, pacs=pacs.known_to(tmp_path, "get", hours=hours))
    assert len(cases) == 3
    assert not asked


@each_way
def test_an_exam_past_the_limit_is_skipped(pacs, tmp_path, way, monkeypatch):
    monkeypatch.setattr(limits, "EXAM_BYTES", 50_000)
    labels = table(tmp_path / "t.csv", ["A20", "A1"])
    findings, cases = take(labels, tmp_path, pacs=pacs.known_to(tmp_path, way))
    assert [case.image for case in cases] == ["A1"]
    assert "too large" in reasons(findings)["A20"]


def test_a_long_c_move_leaves_no_sockets_or_threads_behind(pacs, tmp_path, monkeypatch):
    monkeypatch.setattr(exams, "_FILES_A_GROUP", 1)
    file, labels = pacs.known_to(tmp_path, "move"), table(tmp_path / "t.csv", PLAIN[:12])
    process = psutil.Process()
    gc.disable()
    try:
        sockets, threads = process.num_fds(), threading.active_count()
        assert len(take(labels, tmp_path, pacs=file)[1]) == 12
        eventually(lambda: threading.active_count() <= threads, 20)
        assert process.num_fds() < sockets + 6, "a decoder's pipes may be new"
    finally:
        gc.enable()
