"""The window and a real Orthanc: the PACS screen, its searches in the viewer, and its data."""

import subprocess

import pytest
from PySide6.QtCore import QDate
from PySide6.QtWidgets import QLineEdit

from peerward_agent.cli.founding import create_site
from peerward_agent.control import requests
from peerward_agent.control.client import call
from peerward_agent.imaging.pacs.archive import read_archive
from peerward_agent.network.interfaces import settle as settle_address
from peerward_gui.viewer import workers
from tests.agent.pacs.conftest import loopback  # noqa: F401
from tests.agent.pacs.exams import ct, radiograph, table
from tests.agent.pacs.orthanc import Orthanc
from tests.gui.driving import opened
from tests.gui.viewer.looking import model_file, settle, tiny
from tests.sites import study_file

DAY = QDate(2024, 3, 1)


@pytest.fixture(scope="module")
def pacs(loopback, tmp_path_factory):  # noqa: F811
    workers._loop.cache_clear()  # its thread starts the workers, in the namespace that it is in
    with Orthanc(tmp_path_factory.mktemp("pacs") / "orthanc") as archive:
        archive.load([*map(radiograph, range(1, 7)), *ct(9)])
        archive.load(radiograph(number, StudyDate="20230101") for number in range(10, 40))
        yield archive
    workers._loop.cache_clear()


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return model_file(tmp_path_factory.mktemp("model") / "tiny.safetensors", tiny())


@pytest.fixture(scope="module")
def shared(pacs, tmp_path_factory):
    """One window, as its search and its viewer each load PyTorch."""
    with opened(new_home(tmp_path_factory.mktemp("site")), may_start=False) as person:
        yield person


@pytest.fixture
def person(shared):
    """On the PACS screen. What was added is removed afterwards."""
    page = shared.goes_to("pacs")
    yield shared
    shared.goes_to("pacs")
    shared.press("Remove…")
    shared.press("Remove")
    shared.sees("No PACS yet")
    assert not page.archives.archives


def new_home(folder, name="Harbour"):
    create_site(folder / name, name, {"listen": settle_address("127.0.0.1:0")})
    return folder / name


def begin_to_add(person, pacs, way, name):
    person.press("Add a PACS")
    form = person.window.page.form
    person.chooses(form.way, f"DICOM, by {way}")
    typed = {"name": name, "host": "127.0.0.1", "port": pacs.dicom, "called": "ARCHIVE"}
    if way == "C-MOVE":
        typed["listen"] = f"127.0.0.1:{pacs.receiver}"
    for key, text in typed.items():
        person.types(form.edits[key], text)
    return form


def prepare_search(person, model, exams):
    card = person.window.page.search
    person.press("From a file…")
    person.picks_file(model)
    person.chooses(card.finding, "pneumonia")
    person.chooses(card.modality, exams)
    card.first.setDate(DAY)
    card.last.setDate(DAY)


def test_from_adding_an_archive_to_a_result_in_it(person, pacs, model):
    page, form = person.window.page, begin_to_add(person, pacs, "C-GET", "main")
    person.types(form.edits["hours"], "late")
    person.chooses(form.sign_in, "User and password")
    person.types(form.edits["user"], "reader")
    person.types(form.edits["secret"], "hunter2")
    assert form.edits["secret"].echoMode() == QLineEdit.EchoMode.Password
    person.press("Add")
    person.sees('"Allowed hours" takes two')
    person.types(form.edits["hours"], "")
    person.press("Add")
    person.sees("main | C-GET | No")
    assert "hunter2" not in person.reads() + form.edits["secret"].text()
    person.press("Test…")
    person.sees("It offers C-GET")
    person.press("Close")

    prepare_search(person, model, "Radiographs")
    person.press("Search")
    person.press("Cancel")
    person.press("Resume")
    person.sees("6 exams in main")
    accession, before = page.worklist.table.rows[1][3].text, len(pacs.get("series").json())
    person.clicks(page.worklist.table, 1)
    person.press("Send results…")
    person.sees(f"Exams: {accession}.")
    assert pacs.address("get") in person.reads()
    assert len(pacs.get("series").json()) == before == 37
    person.press("Send")
    person.sees("Sent 1 result.")
    assert [row[-1].pill for row in page.worklist.table.rows] == [None, "good", *[None] * 4]
    exams = pacs.get("studies?expand").json()
    grown = {e["MainDicomTags"]["AccessionNumber"] for e in exams if len(e["Series"]) == 3}
    assert grown == {accession}

    person.press("Open in the Viewer")
    scene = person.until(person.sees_a_map)
    assert scene.series.header.accession == page.worklist.table.rows[0][3].text


def test_a_search_opens_in_its_order_and_only_what_is_looked_at_is_retrieved(
    person, pacs, model, qtbot
):
    begin_to_add(person, pacs, "C-MOVE", "moved")
    person.press("Add")
    person.sees("moved | C-MOVE | No")
    prepare_search(person, model, "Radiographs")
    person.press("Search")
    person.sees("6 exams in moved")
    found = person.window.page.worklist._found.ranked.worklist.entries
    person.press("Open in the Viewer")
    person.sees("Search of moved.csv")
    settle(qtbot, viewer := person.window.page.viewer)
    rows = viewer.worklist.view.rows.entries
    assert [entry.input.name for entry in rows] == [f"{e.accession} · 2024-03-01" for e in found]
    viewer.worklist.view.step(2)
    settle(qtbot, viewer)
    assert viewer.stage.main.canvas.scene.series.header.accession == found[2].accession
    shown = [bar.probability for bar in viewer.stage.main.findings.bars]
    assert shown == pytest.approx(list(found[2].probabilities.values()), abs=5e-6)
    assert [bool(entry.input.case) for entry in rows] == [True, False, True, False, False, False]


def test_a_ct_is_found_sent_back_and_scrolled_through(person, pacs, model):
    begin_to_add(person, pacs, "C-MOVE", "scans")
    person.press("Add")
    prepare_search(person, model, "CT")
    person.press("Search")
    person.sees("1 exam in scans")
    person.clicks(worklist := person.window.page.worklist.table, 0)
    person.press("Send results…")
    person.press("Send")
    person.sees("Sent 1 result.")
    assert worklist.rows[0][-1].pill == "good"
    person.press("Open in the Viewer")
    person.until(lambda: (scene := person.sees_a_map()) and scene.series.is_ct)
    picture = person.window.page.viewer.session.picture
    person.until(lambda: len(picture.planes) == 11)
    assert not any(isinstance(plane, str) for plane in picture.planes.values())


def test_c_move_with_tls_is_set_up_tested_and_changed(person, tmp_path):
    words = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=both -days 2"
    words += " -addext subjectAltName=IP:127.0.0.1 -keyout both.key -out both.crt"
    subprocess.run(words.split(), cwd=tmp_path, check=True, capture_output=True)
    certificate, key = str(tmp_path / "both.crt"), str(tmp_path / "both.key")
    pacs = Orthanc(
        tmp_path / "orthanc",
        DicomTlsEnabled=True,
        DicomTlsCertificate=certificate,
        DicomTlsPrivateKey=key,
        DicomTlsTrustedCertificates=certificate,
    )
    us = {"AET": "PEERWARD", "Host": "127.0.0.1", "Port": pacs.receiver, "UseDicomTls": True}
    pacs.settings["DicomModalities"] = {"peerward": us}
    with pacs:
        pacs.load([radiograph(1)])
        form = begin_to_add(person, pacs, "C-MOVE", "guarded")
        person.press("Encrypt with TLS")
        person.press("Add")
        person.sees("That needs our certificate")
        person.types(form.files["certificate"].edit, certificate)
        person.types(form.files["key"].edit, key)
        person.press("Add")
        person.sees("guarded | C-MOVE | Yes")
        person.press("Test…")
        person.sees('under "Authority"')
        person.press("Close")

        file = person.window.link.home / "pacs" / "guarded.json"
        before = read_archive(file)
        person.press("Change…")
        person.types(form.files["ca"].edit, certificate)
        person.press("Save")
        person.press("Test…")
        assert read_archive(file) == before.model_copy(update={"ca": tmp_path / "both.crt"})
        person.types(person.front.accession, "A1")
        person.press("Test again")
        person.sees("1 file came by C-MOVE")
        person.press("Close")


def test_a_table_of_accession_numbers_is_checked_kept_and_signed_for(pacs, sites, tmp_path):
    home, peer = new_home(tmp_path), sites.new("Hillside")
    new_home(tmp_path, peer.name)
    peer.start()
    file = pacs.known_to(home, "web")
    labels = table(tmp_path / "labels.csv", [f"A{n}" for n in range(10, 40)])
    with opened(home) as person:
        data = person.goes_to("data")
        call(home, requests.Join(code=call(peer.home, requests.Invite())["code"]))
        person.chooses(data.kind, data.forms[-1].title)
        person.chooses(data.forms[-1].pacs, "web")
        person.enters(data.forms[-1].table.edit, labels)
        person.sees("pneumonia")
        person.press("Check and save")
        person.sees('Saved as "labels"')
        assert "pneumonia | 15" in person.reads()
        assert person.window.link.data_sets["labels"]["pacs"] == str(file)

        studies = person.goes_to("studies")
        person.press("Propose a study")
        person.press("Open a study file…")
        person.picks_file(study_file(tmp_path, classes=["normal", "pneumonia"]))
        person.until(lambda: studies.form.editors["name"].text() == "tiny")
        person.press("Review")
        person.press("Check our data")
        person.sees("30 images of 30 patients")
        person.press("Propose and approve")
        person.sees("Approved | Trains on 30 cases")
