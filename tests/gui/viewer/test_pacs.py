"""The Viewer screen on what a search of a real PACS has found."""

from datetime import date

import pytest

from peerward_agent.jobs.model_file import read_model
from peerward_agent.jobs.pacs_search import Search, search_pacs
from peerward_agent.progress import silent
from peerward_gui.viewer import workers
from tests.agent.pacs.conftest import loopback  # noqa: F401
from tests.agent.pacs.exams import ct, radiograph
from tests.agent.pacs.orthanc import Orthanc
from tests.gui.viewer.looking import PATIENCE, look_at, model_file, settle, tiny

DAY = date(2024, 3, 1)


@pytest.fixture(scope="module")
def site(loopback, open_page, tmp_path_factory):  # noqa: F811
    folder = tmp_path_factory.mktemp("site")
    workers._loop.cache_clear()  # its thread starts the workers, in the namespace that it is in
    with Orthanc(folder / "orthanc") as pacs:
        pacs.load([*map(radiograph, range(1, 7)), *ct(9)])
        model = model_file(folder / "model.safetensors", tiny())
        page = open_page(folder)
        page.open_files([model])

        def search(modality):
            job = Search(pacs.known_to(folder, "move"), DAY, DAY, folder / "found.csv", modality)
            return job.out, search_pacs(job, read_model(model), silent).worklist.entries

        yield page, search
    workers._loop.cache_clear()


def test_a_search_opens_in_its_order_and_only_what_is_looked_at_is_retrieved(site, qtbot):
    page, search = site
    file, found = search("CR")
    look_at(qtbot, page, file)
    rows = page.worklist.view.rows.entries
    assert [entry.input.name for entry in rows] == [f"{e.accession} · 2024-03-01" for e in found]
    page.worklist.view.step(2)
    settle(qtbot, page)
    assert page.stage.main.canvas.scene.series.header.accession == found[2].accession
    shown = [bar.probability for bar in page.stage.main.findings.bars]
    assert shown == pytest.approx(list(found[2].probabilities.values()), abs=5e-6)
    assert [bool(entry.input.case) for entry in rows] == [True, False, True, False, False, False]


def test_a_series_in_a_pacs_can_be_scrolled_through(site, qtbot):
    page, search = site
    look_at(qtbot, page, search("CT")[0])
    picture = page.session.picture
    qtbot.waitUntil(lambda: len(picture.planes) == 11, timeout=PATIENCE)
    assert not any(isinstance(plane, str) for plane in picture.planes.values())
