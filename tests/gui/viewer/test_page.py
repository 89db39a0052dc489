"""The Viewer screen with real workers, and a model from a file."""

import numpy as np
import psutil
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.synthetic import CLASSES, write_site
from peerward_agent.jobs.explain import explain
from peerward_agent.jobs.ingest import read_inputs
from peerward_agent.jobs.labelled import read_labelled
from peerward_agent.jobs.model_file import read_model
from peerward_agent.jobs.predict import open_network
from peerward_agent.jobs.train import train_apart
from peerward_agent.jobs.view_inputs import list_inputs, listers
from peerward_agent.jobs.view_requests import ListInputs
from peerward_agent.progress import silent
from peerward_agent.report.calibration import Calibration
from peerward_gui.viewer.viewport import CT_PRESETS
from peerward_gui.viewer.wording import percent
from peerward_gui.widgets.table import Table
from tests.agent.imaging.exports import chest, ct_series, png, radiograph, write
from tests.gui.driving import Person
from tests.gui.viewer.looking import PATIENCE, look_at, model_file, pixels, predicted, settle, tiny
from tests.sites import has_ended

Key, Keys, Mouse = Qt.Key, Qt.KeyboardModifier, Qt.MouseButton
CHILDREN_BEFORE = set()


@pytest.fixture(scope="module")
def model(tmp_path_factory, tables):
    folder, settings = tmp_path_factory.mktemp("model"), tiny(training={"batch_size": 16})
    source = DataSource(path=tables[0])
    cases, _ = read_labelled(source, settings, "train", folder, folder / "cases", silent)
    rare = Calibration(stated_prevalence={"pneumonia": 0.05})
    network = train_apart(settings, cases, silent)
    return model_file(folder / "model.safetensors", settings, network, calibration=rare)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("exams"), dict.fromkeys(CLASSES, 4), 9, 1)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def shared_page(open_page, home):
    CHILDREN_BEFORE.update(psutil.Process().children())
    return open_page(home)


@pytest.fixture
def page(shared_page, model, qtbot):
    if shared_page.session.models.source != model:
        shared_page.open_files([model])
    shared_page.activateWindow()
    qtbot.waitUntil(shared_page.isActiveWindow)
    return shared_page


def save(page, out, identifying=False):
    page.save.menu().actions()[identifying].trigger()
    Person(page).picks_file(out)


def drag(qtbot, canvas, button, by):
    qtbot.mousePress(canvas, button, pos=(start := canvas.rect().center()))
    qtbot.mouseMove(canvas, start + QPoint(*by))
    qtbot.mouseRelease(canvas, button, pos=start + QPoint(*by))


def wheel(canvas, turned, keys=Keys.NoModifier):
    at, phase = QPointF(canvas.rect().center()), Qt.ScrollPhase.NoScrollPhase
    event = QWheelEvent(at, at, QPoint(), QPoint(0, turned), Mouse.NoButton, keys, phase, False)
    QApplication.sendEvent(canvas, event)


def test_a_folder_is_ranked_by_the_probabilities_that_predict_gives(page, model, table, qtbot):
    page.open_files([table.parent / "images"])
    said = predicted(model, table.parent / "images")
    settle(qtbot, page)
    rows, findings = page.worklist.view.rows, page.stage.main.findings
    expected = {row["image"][-8:]: row for row in said["predictions"]}
    assert len(rows.entries) == len(expected) == 12
    for entry in rows.entries:
        row = expected[entry.input.name]
        assert entry.verdict.probabilities == pytest.approx(
            [row[f"p_{name}"] for name in CLASSES], abs=5e-6
        )
        assert rows.remark(entry) == row["prediction"]
    for finding in "pneumonia", "effusion":
        assert page.worklist.order.currentText() == finding
        listed = [expected[entry.input.name][f"p_{finding}"] for entry in rows.entries]
        assert listed == sorted(listed, reverse=True)
        assert len(set(listed)) > 6
        qtbot.keyClick(page.worklist.order, Key.Key_Down)

    on_screen = expected[rows.entries[page.worklist.view.currentIndex().row()].input.name]
    assert on_screen is expected["0001.dcm"]
    assert percent(on_screen["p_effusion"]) in findings.bars[2].accessibleName()
    assert findings.calibration.text() == said["calibration"]["description"]
    assert "round 2 of 10, not final" in findings.origin.text()
    qtbot.keyClicks(page.worklist.search, "0007")
    assert [entry.input.name for entry in rows.entries] == ["0007.dcm"]


def test_the_map_on_screen_is_the_one_that_predict_draws(page, model, table, qtbot, tmp_path):
    look_at(qtbot, page, image := table.parent / "images" / "0003.dcm")
    qtbot.mouseClick(page.stage.main.findings.bars[2], Mouse.LeftButton)
    settle(qtbot, page)
    assert page.stage.main.findings.evidence.text().startswith("Evidence for effusion")
    save(page, tmp_path / "view")
    qtbot.waitUntil((tmp_path / "view.png").exists)

    file = read_model(model)
    cases, _ = read_inputs([image], file.about.settings, tmp_path / "cache", silent, workers=1)
    (theirs,) = explain(open_network(file), cases, silent, "effusion", workers=1)
    drawn = np.array(Image.open(write(tmp_path / "predict.png", theirs.png())), int)
    ours = np.array(Image.open(tmp_path / "view.png").crop((0, 0, 768, 768)).reduce(4), int)
    assert np.ptp(drawn, axis=2).max() > 60, "there is colour to compare"
    assert np.abs(ours - drawn)[16:-16].mean() < 2


def test_the_case_on_screen_goes_ahead_of_the_worklist(page, table, qtbot, tmp_path):
    for number in range(400):
        png(tmp_path / f"{number}.png", number)
    page.open_files([tmp_path])
    qtbot.waitUntil(lambda: len(page.worklist.view.rows.entries) > 390, timeout=PATIENCE)
    page.worklist.view.step(400)
    worklist, before = page.session.worklist, page.session.worklist.scored
    assert page.session.reading.entry is worklist.entries[-1]
    qtbot.waitUntil(lambda: bool(page.session.reading.evidence), timeout=PATIENCE)
    assert worklist.scored < before + 200 < 400


def test_a_listing_that_is_broken_off_does_not_spoil_the_next(table, tmp_path):
    def stop(*_):
        raise KeyboardInterrupt

    job = ListInputs((table.parent / "images",), tmp_path, tmp_path)
    with pytest.raises(KeyboardInterrupt):
        list_inputs(job, stop)
    with listers():
        assert len(list_inputs(job, silent).inputs) == 12


def test_mouse_and_keys_work_as_in_a_pacs(page, table, qtbot):
    look_at(qtbot, page, table)
    canvas, viewport, bar = page.stage.main.canvas, page.session.viewport, page.stage.toolbar
    canvas.setFocus()
    with_map = pixels(canvas)[80:-80]
    qtbot.keyClick(canvas, Key.Key_M)
    plain, stored = pixels(canvas)[80:-80], viewport.window
    assert np.ptp(plain, axis=2).max() == 0 < np.ptp(with_map, axis=2).max()

    drag(qtbot, canvas, Mouse.LeftButton, (0, 60))
    assert pixels(canvas)[80:-80].mean() < plain.mean() - 10, "down is darker, even in MONOCHROME1"
    drag(qtbot, canvas, Mouse.LeftButton, (-60, 0))
    assert viewport.window.width < stored.width
    assert bar.preset.currentIndex() == -1
    drag(qtbot, canvas, Mouse.RightButton, (0, -80))
    assert viewport.zoom > 1.5
    drag(qtbot, canvas, Mouse.MiddleButton, (50, 0))
    assert viewport.middle[0] < 0.48
    qtbot.keyClick(canvas, Key.Key_R)
    assert (pixels(canvas)[80:-80] == plain).all()
    qtbot.keyClick(canvas, Key.Key_I)
    assert np.abs(255 - pixels(canvas)[80:-80] - plain.astype(int))[:, 80:-80].max() <= 3
    qtbot.keyClicks(canvas, "im")

    bar.colours.setCurrentText("Jet")
    assert (pixels(canvas)[80:-80] != with_map).any()
    bar.opacity.setValue(0)
    assert (pixels(canvas)[80:-80] == plain).all()
    bar.colours.setCurrentIndex(0), bar.opacity.setValue(60)
    page.worklist.view.step(-99)
    qtbot.keyClick(canvas, Key.Key_PageDown)
    assert page.session.reading.entry is page.worklist.view.rows.entries[1]


def test_a_ct_scrolls_and_its_maps_lie_on_the_right_slices(page, qtbot, tmp_path):
    depths = range(70, -71, -10)
    files = sorted(ct_series(tmp_path / "ct", depths).iterdir())
    damaged = tmp_path / "ct" / "IM4"
    damaged.write_bytes(damaged.read_bytes()[:-9000])
    look_at(qtbot, page, *files)
    (entry,), picture = page.session.worklist.entries, page.session.picture
    canvas, layers = page.stage.main.canvas, page.stage.main.canvas.opinion.layers
    assert picture.slice == next(iter(layers))
    qtbot.waitUntil(lambda: len(picture.planes) == len(depths), timeout=PATIENCE)

    # The spine's density tells the depth, both in what the model saw and in what is shown.
    seen = Cases([entry.input.case], (), 48).pixels([0])[0]
    placed = picture.placed(entry.input.case, canvas.opinion.model.rendering)
    assert set(layers) <= {one.slice for one in placed}
    assert max(one.slice for one in placed) > 4
    centre, width = canvas.opinion.model.rendering.ct_window
    for square, (index, (left, top, right, bottom)) in zip(seen, placed, strict=True):
        plane = picture.planes[index]
        assert (plane.first + plane.codes[0] == chest(depths[index])).all()
        spine = square[
            int(48 * (0.6 - top) / (bottom - top)), int(48 * (0.5 - left) / (right - left))
        ]
        assert centre + width * (spine / 255 - 0.5) == pytest.approx(2 * depths[index] - 200, abs=9)

    canvas.setFocus()
    qtbot.keyClick(canvas, Key.Key_Home)
    for _ in range(6):
        wheel(canvas, -60)
    assert canvas.scene.corners(False)[3][-1] == "Slice 4 / 15"
    assert canvas.scene.value_at(0.5, 0.6) == "-120 HU"
    qtbot.keyClick(canvas, Key.Key_Down)
    assert canvas.scene is None
    assert picture.fault
    qtbot.keyClick(canvas, Key.Key_N)
    assert picture.slice in layers
    qtbot.keyClick(canvas, Key.Key_3)
    assert page.session.viewport.window == CT_PRESETS["Mediastinum"]
    assert page.stage.main.findings.warning.isVisible(), "the model knows only radiographs"


def test_a_saved_png_names_no_patient_unless_asked(page, qtbot, tmp_path):
    def saved(name, identifying):
        header = {"PatientName": name, "PatientID": name, "AccessionNumber": name}
        look_at(qtbot, page, radiograph(tmp_path / f"{name}.dcm", 1, **header))
        out = tmp_path / f"{name}-{identifying}.png"
        save(page, out, identifying)
        qtbot.waitUntil(lambda: str(out) in page.status.text())
        return out.read_bytes()

    assert saved("Ann", False) == saved("Bob", False)
    assert saved("Ann", True) != saved("Bob", True)
    page.save.menu().actions()[0].trigger()
    (dialog := Person(page).front).fileSelected.emit(str(tmp_path / "no such folder" / "view.png"))
    dialog.close()
    qtbot.waitUntil(page.banner.isVisible)
    assert "no such folder" in page.banner.label.text()


def test_what_cannot_be_read_is_listed_with_its_cause(page, qtbot, tmp_path):
    cut = radiograph(tmp_path / "a <b>cut.dcm", 1)
    cut.write_bytes(cut.read_bytes()[:-900])
    write(tmp_path / "notes.png", "not a picture")
    png(tmp_path / "good.png", 2)
    look_at(qtbot, page, tmp_path)
    assert page.session.reading.entry.input.name == "good.png"
    qtbot.mouseClick(page.worklist.skipped, Mouse.LeftButton)
    dialog = Person(page).front
    listed = {what.text: why.text for what, why in dialog.findChild(Table).rows}
    dialog.close()
    assert listed.keys() == {"a <b>cut.dcm", "notes.png"}
    assert listed["notes.png"].startswith("Not a DICOM")

    page.open_files([cut])
    qtbot.waitUntil(page.empty.isVisible, timeout=PATIENCE)
    assert page.empty.text.text().startswith("a <b>cut.dcm: ")


def test_a_file_that_changed_gets_no_map_of_its_former_self(page, qtbot, tmp_path):
    look_at(qtbot, page, *(png(tmp_path / f"{number}.png", number) for number in (1, 2)))
    png(tmp_path / "2.png", 3)
    page.session.select(page.session.worklist.entries[1])
    qtbot.waitUntil(page.stage.main.findings.trouble.isVisible, timeout=PATIENCE)
    assert "has changed" in page.stage.main.findings.trouble.label.text()
    assert not page.stage.main.canvas.scene.layers
    assert not page.stage.main.canvas.opinion.verdict


def test_a_bad_model_is_explained_and_another_rescores_the_list(page, table, qtbot, tmp_path):
    look_at(qtbot, page, table)
    page.open_files([write(tmp_path / "bad.safetensors", "nothing")])
    qtbot.waitUntil(page.banner.isVisible, timeout=PATIENCE)
    assert "is not a whole model" in page.banner.label.text()
    assert page.stage.main.canvas.scene is not None
    assert not any(entry.verdict for entry in page.worklist.view.rows.entries)

    findings = tiny(task="multi-label", classes=("mass", "a & b"), data={"ct_unit": "slice"})
    other = model_file(tmp_path / "other.safetensors", findings)
    look_at(qtbot, page, other, ct_series(tmp_path / "ct", [10, 0, -10]))
    assert [bar.name for bar in page.stage.main.findings.bars] == ["mass", "a & b"]
    slices = page.session.worklist.entries
    assert [entry.input.name for entry in slices] == [f"ct (slice {n})" for n in (1, 2, 3)]
    page.session.select(slices[2])
    settle(qtbot, page)
    assert list(page.stage.main.canvas.scene.layers) == [page.session.picture.slice] == [2]


def test_workers_that_die_are_replaced_and_none_outlives_the_page(page, home, table, qtbot):
    """The last to use the page."""
    look_at(qtbot, page, table.parent / "images" / "0001.dcm")

    def workers():
        children = set(psutil.Process().children()) - CHILDREN_BEFORE
        return [c for c in children if not has_ended(c) and "spawn_main" in " ".join(c.cmdline())]

    assert len(workers()) == 2
    for worker in workers():
        worker.kill()
    page.open_files([table])
    qtbot.waitUntil(lambda: not page.session.listing, timeout=PATIENCE)
    if page.session.listing_trouble:  # if the job went out before the process had ended
        page.open_files([table])
    page.session.try_again()
    look_at(qtbot, page)
    assert page.session.worklist.scored == 12
    assert list(home.rglob("*.u8"))
    page.shut_down()
    assert not workers()
    assert not list(home.rglob("*.u8"))
