"""The PACS screen, and a PACS on the Data screen, against a real Orthanc."""

import pytest
from PySide6.QtWidgets import QLineEdit

from peerward_agent.cli.founding import create_site
from peerward_agent.network.interfaces import settle
from peerward_gui.viewer import workers
from tests.agent.pacs.conftest import loopback  # noqa: F401
from tests.agent.pacs.exams import radiograph, table
from tests.agent.pacs.orthanc import Orthanc
from tests.gui.driving import opened
from tests.gui.viewer.looking import model_file, tiny


@pytest.fixture(scope="module")
def pacs(loopback, tmp_path_factory):  # noqa: F811
    workers._loop.cache_clear()  # its thread starts the workers, in the namespace that it is in
    with Orthanc(tmp_path_factory.mktemp("pacs") / "orthanc") as archive:
        archive.load(map(radiograph, range(1, 7)))
        yield archive
    workers._loop.cache_clear()


@pytest.fixture
def home(tmp_path):
    create_site(tmp_path / "home", "Harbour", {"listen": settle("127.0.0.1:0")})
    return tmp_path / "home"


def test_from_adding_an_archive_to_a_result_in_it(pacs, home, tmp_path):
    with opened(home, may_start=False) as person:
        page = person.goes_to("pacs")
        person.press("Add a PACS")
        typed = {"name": "main", "host": "127.0.0.1", "port": pacs.dicom, "called": "ARCHIVE"}
        for key, text in (typed | {"hours": "late"}).items():
            person.types(page.form.edits[key], text)
        person.chooses(page.form.sign_in, "User and password")
        person.types(page.form.edits["user"], "reader")
        person.types(page.form.edits["secret"], "hunter2")
        assert page.form.edits["secret"].echoMode() == QLineEdit.EchoMode.Password
        person.press("Add")
        person.sees('"Allowed hours" takes two')
        person.types(page.form.edits["hours"], "")
        person.press("Add")
        person.sees("main | C-GET | No")
        assert "hunter2" not in person.reads() + page.form.edits["secret"].text()
        person.press("Test…")
        person.sees("It offers C-GET")
        person.press("Close")

        person.press("From a file…")
        person.picks_file(model_file(tmp_path / "tiny.safetensors", tiny()))
        person.chooses(page.search.finding, "pneumonia")
        page.search.first.setDate(page.search.first.date().fromString("2024-03-01", "yyyy-MM-dd"))
        page.search.last.setDate(page.search.first.date())
        person.press("Search")
        person.press("Cancel")
        person.press("Resume")
        person.sees("6 exams in main")
        accession = page.worklist.table.rows[1][3].text
        person.clicks(page.worklist.table, 1)
        person.press("Send results…")
        person.sees(f"Exams: {accession}.")
        assert pacs.address("get") in person.reads()
        assert len(pacs.get("series").json()) == 6
        person.press("Send")
        person.sees("Sent 1 result.")
        assert [row[-1].pill for row in page.worklist.table.rows] == [None, "good", *[None] * 4]
        exams = pacs.get("studies?expand").json()
        grown = {e["MainDicomTags"]["AccessionNumber"] for e in exams if len(e["Series"]) == 3}
        assert grown == {accession}

        person.press("Open in the Viewer")
        scene = person.until(person.sees_a_map)
        assert scene.series.header.accession == page.worklist.table.rows[0][3].text
        person.goes_to("pacs")
        person.press("Remove…")
        person.press("Remove")
        person.sees("No PACS yet")


def test_a_table_of_accession_numbers_is_checked_and_kept(pacs, home, tmp_path):
    file = pacs.known_to(home, "web")
    labels = table(tmp_path / "labels.csv", [f"A{n}" for n in range(1, 7)])
    with opened(home) as person:
        data = person.goes_to("data")
        person.chooses(data.kind, data.forms[-1].title)
        person.chooses(data.forms[-1].pacs, "web")
        person.enters(data.forms[-1].table.edit, labels)
        person.sees("pneumonia")
        person.press("Check and save")
        person.sees('Saved as "labels"')
        assert "pneumonia | 3" in person.reads()
        assert person.window.link.data_sets["labels"]["pacs"] == str(file)
