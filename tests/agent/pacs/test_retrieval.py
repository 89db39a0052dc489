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
from peerward_agent.imaging.pacs import dimse, session, web
from peerward_agent.imaging.pacs import exam as exams
from peerward_agent.imaging.pacs.link import SERIES, Answer, Failed, Target
from peerward_agent.imaging.pacs.lookup import Wanted
from peerward_agent.imaging.pacs.session import Session
from peerward_agent.imaging.reopen import reopen
from peerward_agent.progress import silent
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
    yield radiograph(40, PatientID="007", AccessionNumber="ZEROS")
    yield radiograph(41, PatientID="7", AccessionNumber="ZEROS")
    yield radiograph(42, PatientID="", AccessionNumber="NOBODY")
    yield radiograph(43, AccessionNumber="NOBODY")
    yield radiograph(44)
    yield radiograph(45, StudyInstanceUID="1.2.3.44")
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
def test_no_row_gets_another_patients_exam(pacs, tmp_path, way, asked):
    rows = [f"A{number},{TELLTALE.lower()}-{number}" for number in (100, 101, 44)]
    rows += [f"A102,{TELLTALE}-120", "ZEROS,7", "NOBODY,"]
    labels = write(tmp_path / "t.csv", "accession,patient,label\n" + ",normal\n".join([*rows, ""]))
    findings, cases = take(labels, tmp_path, pacs=pacs.known_to(tmp_path, way))
    why = reasons(findings)
    assert [case.image for case in cases] == ["A100", "A101"]
    assert "another patient's" in why["A102"]
    assert why["ZEROS"] == why["NOBODY"] == "it fits the exams of several patients"
    # Over DICOMweb, Orthanc itself gives nothing for a UID that two patients share.
    assert ("only 0 of" if way == "web" else "its images are of several patients") in why["A44"]
    assert "1.2.3.102" not in str([a for name, _, a in asked if name == "fetch"])


def test_a_tables_patients_may_be_pseudonyms(pacs, tmp_path):
    labels = write(tmp_path / "t.csv", "accession,patient,label\nA100,p1,normal\nA101,p2,normal")
    _, cases = take(labels, tmp_path, pacs=pacs.known_to(tmp_path, "web"))
    assert [case.patient for case in cases] == ["p1", "p2"]


def test_a_part_of_an_exam_is_never_taken_for_the_whole(pacs, tmp_path, monkeypatch):
    def fetch(self, target, real=dimse.DimseLink.fetch):
        files = real(self, target)
        lost = [image for image in files if image.series in ("1.2.3.20.1", "1.2.3.21.1")][:1]
        return {image: data for image, data in files.items() if image not in lost}

    # With so many, the small exams travel together.
    labels = table(tmp_path / "t.csv", ["A21", *PLAIN[:10], "A20"])
    file = pacs.known_to(tmp_path, "get", connections=1)
    with monkeypatch.context() as patch:
        patch.setattr(dimse.DimseLink, "fetch", fetch)
        why = reasons(take(labels, tmp_path, pacs=file)[0])
    assert why.keys() == {"A20", "A21"}
    assert "only 10 of the 11 files" in why["A20"]
    assert "only 1 of the 2 files" in why["A21"]
    assert sum(len(case.files) for case in take(labels, tmp_path, pacs=file)[1]) == 2 + 10 + 11


def test_an_exam_that_has_lost_a_file_since_it_was_looked_up_is_whole(pacs, tmp_path):
    with Session(pacs.known_to(tmp_path, "web"), silent) as opened:
        assert len(exams.fetch(opened, Wanted(Target("1.2.3.21"), "DX", size="3"))) == 2


@pytest.mark.parametrize("answer", ["capped", "empty", "of another exam"])
def test_a_poor_list_of_series_loses_no_image(pacs, tmp_path, monkeypatch, answer):
    def find(self, level, match, wanted, real=web.WebLink.find):
        if level != "SERIES":
            return real(self, level, match, wanted)
        if answer == "of another exam":
            return real(self, level, {"StudyInstanceUID": "1.2.3.1"}, wanted)
        others = [m for m in real(self, level, match, wanted).matches if m[SERIES] != "1.2.3.20.1"]
        return Answer(others if answer == "capped" else [])

    monkeypatch.setattr(web.WebLink, "find", find)
    file = pacs.known_to(tmp_path, "web")
    [case] = take(table(tmp_path / "t.csv", ["A20"]), tmp_path, pacs=file)[1]
    assert len(case.files) == 11
    image = case.files[0].member.rpartition("/")[2]
    labels = write(tmp_path / "t.csv", f"sop_uid,accession,label\n{image},A20,normal")
    assert [one.files for one in take(labels, tmp_path, pacs=file)[1]] == [case.files[:1]]


def test_a_few_bad_exams_never_stop_a_second_run_but_a_broken_pacs_does(
    pacs, tmp_path, monkeypatch
):
    def fetch(self, target, real=web.WebLink.fetch):
        if target.study in bad:
            raise Failed("no")
        return real(self, target)

    monkeypatch.setattr(web.WebLink, "fetch", fetch)
    monkeypatch.setattr(session, "_FAILURES_IN_A_ROW", 2)
    labels, bad = table(tmp_path / "t.csv", PLAIN[:20]), {"1.2.3.100", "1.2.3.119"}
    for _ in range(2):
        findings, _ = take(labels, tmp_path, pacs=pacs.known_to(tmp_path, "web"))
        assert reasons(findings).keys() == {"A100", "A119"}
    # The query for each exam's series still works.
    monkeypatch.setattr(exams, "_is_plain", lambda one: False)
    bad = {f"1.2.3.{number}" for number in range(120, 130)}
    with pytest.raises(PeerwardError, match="keeps failing"):
        take(table(labels, PLAIN[20:]), tmp_path, pacs=pacs.known_to(tmp_path, "web"))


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


def test_outside_its_hours_the_pacs_is_left_alone_and_the_cache_serves(
    pacs, tmp_path, asked, monkeypatch
):
    def give_up(step, done, total):
        if step.startswith("Waiting"):
            raise LookupError(step)

    hours = "-".join(f"{datetime.now() + timedelta(hours=n):%H:%M}" for n in (2, 3))
    labels = table(tmp_path / "t.csv", [*PLAIN[:3], "A999", "A30", "A25"])
    monkeypatch.setattr(limits, "EXAM_BYTES", 50_000)
    with pytest.raises(LookupError, match=f"Waiting for get's hours, {hours}"):
        take(labels, tmp_path, give_up, pacs=pacs.known_to(tmp_path, "get", hours=hours))
    assert not asked
    take(labels, tmp_path, pacs=pacs.known_to(tmp_path, "get"))
    asked.clear()
    _, cases = take(labels, tmp_path, give_up, pacs=pacs.known_to(tmp_path, "get", hours=hours))
    assert len(cases) == 3
    assert not asked
    monkeypatch.setattr(limits, "EXAM_BYTES", 50_000_000)
    assert len(take(labels, tmp_path, pacs=pacs.known_to(tmp_path, "get"))[1]) == 4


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
