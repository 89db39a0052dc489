"""The Viewer screen at a real site whose study is done."""

import json

import pytest
from PySide6.QtCore import Qt

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.synthetic import CLASSES
from peerward_agent.report.predictions import Predictions
from tests.gui.viewer.looking import PATIENCE, has_map, look_at, settle
from tests.sites import Sites, eventually, study_file


@pytest.fixture(scope="module")
def site(tmp_path_factory, tables):
    with Sites(folder := tmp_path_factory.mktemp("sites")) as sites:
        a = sites.first("a")
        b = sites.joined(a, "b")
        file = study_file(folder, data={"split": [0.5, 0.3, 0.2]})
        a("study", "propose", file, "--data", tables[0])
        b("study", "approve", "tiny", "--data", tables[1], "--yes")
        eventually(lambda: a.study()["state"] == "done", 400)
        yield a


@pytest.fixture(scope="module")
def page(open_page, site):
    page = open_page(site.home)
    page.set_studies(site.status()["studies"])
    return page


def test_a_studys_model_is_taken_once_there_is_something_to_score(page, site, tables, qtbot):
    assert "exported" not in json.dumps(site.json("audit", "show"))
    look_at(qtbot, page, tables[3])
    findings = page.stage.main.findings
    assert page.picker.choice.currentText() == "tiny"
    assert "round 2 of 2 ·" in findings.origin.text()
    assert site.study()["model_id"][:12] in findings.origin.text()
    assert "validation patients" in findings.calibration.text()
    assert page.session.worklist.scored == 30


def test_cases_of_the_confusion_matrix_open_with_their_labels(page, site, qtbot):
    study = site.study()["id"]
    cases = Cases.load(site.home / "studies" / study / "cases").part("test")
    page.open_cases("tiny", [case.id for case in cases] + ["gone"], "normal <b>called effusion")
    look_at(qtbot, page)
    entries = {entry.input.case.id: entry for entry in page.worklist.view.rows.entries}
    truths = {case.id: CLASSES[case.labels.index(1)] for case in cases}
    assert {name: entry.input.truth for name, entry in entries.items()} == truths
    assert truths[cases[0].id] in page.stage.main.findings.truth.text()
    assert page.worklist.title.text() == "normal <b>called effusion"
    assert len(page.session.worklist.skipped) == 1
    scored = Predictions.load(next(site.home.glob("studies/*/results/federated-*/test.npz")))
    for name, chances in zip(scored.ids, scored.probabilities, strict=True):
        assert entries[name].verdict.probabilities == pytest.approx(chances, abs=0.05)


def test_the_sites_own_model_is_shown_beside_the_federated_one(page, site, tables, qtbot):
    look_at(qtbot, page, image := tables[3].parent / "images" / "0001.png")
    qtbot.mouseClick(page.picker.compare, Qt.MouseButton.LeftButton)
    main, alone = page.stage.main, page.stage.alone
    qtbot.waitUntil(lambda: has_map(alone) or alone.findings.trouble.isVisible(), timeout=PATIENCE)
    (said,) = site.json("predict", "tiny", image, "--model", "alone")["predictions"]
    own, shared = ([bar.probability for bar in pane.findings.bars] for pane in (alone, main))
    assert own == pytest.approx([said[f"p_{name}"] for name in CLASSES], abs=5e-6)
    assert own != pytest.approx(shared, abs=5e-6)
    assert alone.findings.title.text() == "This site alone"
    assert alone.canvas.opinion.label == main.canvas.opinion.label
    alone.canvas.magnify(2)
    assert main.canvas.scene.viewport.zoom == 2
    assert main.canvas.size() == alone.canvas.size()

    qtbot.mouseClick(page.picker.compare, Qt.MouseButton.LeftButton)
    qtbot.waitUntil(alone.isHidden)
    settle(qtbot, page)


def test_a_later_round_is_offered_and_not_forced(page, site, tables, qtbot):
    look_at(qtbot, page, tables[3].parent / "images" / "0002.png")
    model = page.session.models.main.model
    page.set_studies([site.study() | {"state": "running", "model_id": "f" * 64, "rounds_done": 3}])
    qtbot.waitUntil(page.picker.newer.isVisible)
    assert page.picker.newer.text() == "Use round 3"
    assert page.session.models.main.model is model
    assert not page.picker.compare.isEnabled()
