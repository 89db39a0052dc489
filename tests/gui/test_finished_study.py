"""The Viewer, Results and Privacy screens at a real site whose study is done."""

import csv
import json

import pytest
from PySide6.QtCore import Qt

from peerward_agent.cli.founding import create_site
from peerward_agent.control import requests
from peerward_agent.control.client import call
from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.synthetic import CLASSES
from peerward_agent.network.interfaces import settle as settle_address
from peerward_agent.report.predictions import Predictions
from peerward_agent.study_file import read_study_file
from peerward_gui.widgets.activity import Activity
from tests.gui.driving import opened
from tests.gui.viewer.looking import PATIENCE, has_map, look_at, predicted, settle
from tests.sites import Sites, eventually, study_file


@pytest.fixture(scope="module")
def site(tmp_path_factory, tables):
    with Sites(folder := tmp_path_factory.mktemp("sites")) as sites:
        a, b = sites.new("a"), sites.new("b")
        for one in a, b:
            create_site(one.home, one.name, {"listen": settle_address("127.0.0.1:0")})
            one.start()
        call(b.home, requests.Join(code=call(a.home, requests.Invite())["code"]))
        eventually(lambda: a.online() and b.online())
        settings = read_study_file(study_file(folder, data={"split": [0.5, 0.3, 0.2]}))
        call(a.home, requests.Propose(settings=settings, source={"path": tables[0]}))
        call(b.home, requests.Approve(study=b.study()["id"], source={"path": tables[1]}))
        eventually(lambda: a.study()["state"] == "done", 400)
        yield a


@pytest.fixture(scope="module")
def page(open_page, site):
    page = open_page(site.home)
    page.set_studies(site.status()["studies"])
    return page


def test_a_studys_model_is_taken_once_there_is_something_to_score(page, site, tables, qtbot):
    assert "exported" not in json.dumps(call(site.home, requests.ShowAudit()))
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
    page.open_cases(study, [case.id for case in cases] + ["gone"], "normal <b>called effusion")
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
    (said,) = predicted("tiny", image, "--model", "alone", "--home", site.home)["predictions"]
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


def test_an_amendment_s_model_is_told_from_that_of_the_study_before(page, site, qtbot):
    study, choice = site.study(), page.picker.choice
    page.set_studies([study, study | {"id": "f" * 64}])
    qtbot.waitUntil(lambda: choice.count() == 3)
    assert choice.currentText() == f"tiny ({study['id'][:8]})"
    assert choice.itemText(1) == "tiny (ffffffff)"


def test_a_report_asked_for_before_the_scores_are_in_trains_nothing(site, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(Activity, "ask", lambda _, step, request, *rest: asked.append(request))
    with opened(site.home, may_start=False) as person:
        person.goes_to("results")
        person.press("Save the report…")
        person.picks_file(tmp_path / "report.html")
    assert {(request.kind, request.compare) for request in asked} == {
        *(("results", False), ("report", False))
    }


def test_the_monitor_says_why_it_cannot_follow_a_study(site, monkeypatch):
    unknown = requests.Follow(study="no such study")
    monkeypatch.setattr(requests, "Follow", lambda **_: unknown)
    with opened(site.home, may_start=False) as person:
        person.goes_to("monitor")
        person.sees("no such study")


def test_the_ledger_a_patient_the_audit_and_the_policy(site, tables):
    with opened(site.home, may_start=False) as person:
        page = person.goes_to("privacy")
        person.sees("There is no differential privacy")
        person.sees("tiny | none | no bound")
        person.until(lambda: len(page.study.audit.rows) == 2)
        *_, attack = call(site.home, requests.ShowPrivacy(study="tiny"))["study"]["audit"]
        assert f"{attack['round']} | {attack['auc']:.3f}" in person.reads()

        with tables[0].open() as stream:
            patients = [row[2] for row in csv.reader(stream)]
        trained = (
            p for p in patients if call(site.home, requests.ShowPrivacy(patient=p))["patients"]
        )
        person.enters(page.patient, next(trained))
        person.sees("Only the patient")
        assert [cell.text for cell in page.ledger.rows[0]] == ["tiny", "none", "no bound", "1"]
        person.enters(page.patient, "nobody")
        person.sees("No study has trained on a patient with this id")

        person.press("Change…")
        person.press("Require differential privacy, at this epsilon or less")
        person.types(person.front.limits["max_epsilon"], "3")
        person.press("Save")
        person.sees("Requires an epsilon of 3 or less")
        assert call(site.home, requests.ShowPrivacy())["policy"]["max_epsilon"] == 3


def test_results_leave_out_a_patient_who_was_excluded_meanwhile(site):
    cases = Cases.load(site.home / "studies" / site.study()["id"] / "cases").part("test")
    with opened(site.home, may_start=False) as person:
        person.goes_to("results")
        person.sees(f"{len(cases)} patients")
        person.goes_to("peers")
        call(site.home, requests.Exclude(patients=[cases[0].patient]))
        person.goes_to("results")
        person.sees(f"{len(cases) - 1} patients")
