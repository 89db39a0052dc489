"""The window against real daemons, by its widgets alone."""

import csv
import os
import socket
import subprocess
import sys

import psutil
import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLabel

from peerward_agent.cli.founding import create_site
from peerward_agent.control import rendezvous, requests
from peerward_agent.control.client import call
from peerward_agent.data_sets import read_data_sets, write_data_sets
from peerward_agent.imaging.synthetic import CLASSES, write_site
from peerward_agent.jobs.model_file import read_model
from peerward_agent.network.interfaces import settle
from peerward_agent.study_file import read_study_file
from peerward_gui.screens import SCREENS
from peerward_protocol.invitation import Invitation
from tests.gui.driving import opened
from tests.sites import COMMAND, Sites, eventually, has_ended, study_file

NORTH = "<h1>North</h1> & co"
LOOPBACK = "127.0.0.1:0"


@pytest.fixture(scope="module")
def north(tmp_path_factory):
    with Sites(tmp_path_factory.mktemp("north")) as sites:
        site = sites.new("north")
        create_site(site.home, NORTH, {"listen": settle(LOOPBACK)})
        site.start()
        yield site


@pytest.fixture
def home(tmp_path):
    create_site(tmp_path / "home", "Harbour", {"listen": settle(LOOPBACK)})
    return tmp_path / "home"


def propose(north, folder, table, name, site, **keys):
    settings = read_study_file(study_file(folder, name, **keys))
    source = table and {"path": table}
    request = requests.Propose(settings=settings, source=source, sites=[site])
    return call(north.home, request)["study"]["id"]


def hospital_export(folder):
    """DICOM files, and a table elsewhere, in a hospital's own words."""
    table = write_site(folder / "pacs", dict.fromkeys(CLASSES, 44), seed=7, scanner=1)
    with table.open() as stream:
        _, *rows = csv.reader(stream)
    table.unlink()
    with (folder / "befunde.csv").open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["Datei", "Befund", "MRN"])
        writer.writerows([i, label.replace("effusion", "Erguss"), p] for i, label, p in rows)
    return folder / "befunde.csv", folder / "pacs"


def test_from_an_invitation_to_an_attention_map(north, tables, tmp_path, monkeypatch):
    table, images = hospital_export(tmp_path)
    browsed = []
    monkeypatch.setattr(QDesktopServices, "openUrl", browsed.append)
    with opened(tmp_path / "home") as person:
        first = person.window.first_run
        person.types(first.name, "Lakeside")
        person.press("Network settings")
        person.types(first.listen, LOOPBACK)
        code = call(north.home, requests.Invite())["code"]
        person.types(first.code, code[:-9])
        person.press("Join")
        person.sees("not a whole invitation code")
        person.types(first.code, code)
        person.press("Join")
        person.sees(f"{NORTH} | Online")

        split = {"split": [0.5, 0.25, 0.25]}
        study = propose(north, tmp_path, tables[0], "lungs", "Lakeside", rounds=3, data=split)
        studies = person.goes_to("studies")
        person.sees("lungs | Needs your decision")
        assert person.window.sidebar.badge.text() == "1"
        person.clicks(studies.table, 0)
        person.sees("the change that training here made")
        person.press("Add this site's data")

        data = person.until(lambda: person.window.pages.get("data"))
        person.until(lambda: data.study.currentText() == "lungs")
        person.enters(data.forms[0].images.edit, images)
        person.press("Browse…")
        person.picks_file(table)
        person.sees("Accession number")
        person.chooses(data.matching.roles["label"], "Befund")
        person.sees("Erguss")
        person.press("More columns")
        assert data.matching.roles["split"].currentText() == "None"
        assert data.matching.roles["image"].currentText() == "Datei"
        person.press("Check and save")
        person.sees("Match it to a class or leave it out, under Labels")
        assert not person.window.link.data_sets
        person.chooses(data.matching.words["Erguss"], "effusion")
        person.press("Check and save")
        person.sees('Saved as "befunde"')
        assert "effusion | 44" in person.reads()
        person.until(lambda: data.findings.sheet.height() > data.findings.sheet.width() / 2)

        person.goes_to("studies")
        person.press("Check our data")
        person.sees("132 images of 132 patients: 66 train")
        person.sees("Roughly ")
        person.press("Terms for the record")
        person.types(studies.review.decision.ethics, "EC-12")
        person.press("Stop sending after")
        person.press("Approve")
        person.sees("Trains on 66 cases, ethics EC-12, until")
        person.press("Follow it in the monitor")
        person.sees("3 of 3")
        person.sees("Finished")
        monitor = person.window.page
        theirs = [entry["loss"][NORTH] for entry in north.show(study)["history"]]
        assert theirs in [line.y for line in monitor.charts["loss"].plot.lines.values()]
        person.until(
            lambda: [ln.x for ln in monitor.charts["auc"].plot.lines.values()][:1] == [[1, 2, 3]]
        )
        assert all(
            "<h1>" not in w.text() or w.textFormat().name == "PlainText"
            for w in person.window.findChildren(QLabel)
        )

        person.press("See the results")
        person.sees("33 patients")
        results = person.window.page
        person.press("Compare with training alone")
        person.sees("On this site's 33 test patients, the federated model")
        person.press("Save the report…")
        person.picks_file(tmp_path / "report.html")
        person.sees("and its tables to")
        assert [url.toLocalFile() for url in browsed] == [(tmp_path / "report.html").as_posix()]
        results.export.menu().actions()[0].trigger()
        person.picks_file(tmp_path / "lungs")
        person.sees("and its model card to")
        exported = read_model(tmp_path / "lungs.safetensors")
        assert exported.about.model_id == north.show(study)["model_id"]

        audit = person.goes_to("audit")
        person.types(audit.search, "ec-12")
        person.until(lambda: len(audit.table.rows) == 1)
        assert "Lakeside approved with 66 cases" in person.reads()
        person.press("Verify")
        person.sees("entries are intact")

        person.goes_to("results")
        squares = [square for row in results.scores.confusion.matrix.squares for square in row]
        assert sum(len(square.cases) for square in squares) == 33
        fullest = max(squares, key=lambda square: len(square.cases))
        person.clicks(results.scores.confusion, *divmod(squares.index(fullest), 3))
        person.sees(fullest.title)
        person.until(person.sees_a_map)
        session = person.window.page.viewer.session
        assert len(session.worklist.entries) == len(fullest.cases)

        person.goes_to("peers")
        person.drops([images / "images" / "0001.dcm"])
        person.until(lambda: session.worklist.title == "0001.dcm")
        scene = person.until(person.sees_a_map)
        assert "SYNTHETIC-7-1-0001" in " ".join(scene.corners(identifying=True)[0])
        assert scene.opinion.model.model_id == exported.about.model_id


def test_the_window_recovers_when_its_daemon_is_killed(north, home):
    with opened(home) as person:
        person.press("Join with an invitation")
        person.types(person.front.code, call(north.home, requests.Invite())["code"])
        person.press("Join")
        person.sees(f"{NORTH} | Online")
        killed = person.window.link.keeper.daemon.process
        killed.kill()
        person.sees("Starting this site again")
        person.until(lambda: "Starting this site again" not in person.reads())
        person.sees(f"{NORTH} | Online")
        assert person.window.link.keeper.daemon.process.pid != killed.pid
        person.press("Invite a site")
        person.press("Copy")
        invitation = Invitation.from_code(QGuiApplication.clipboard().text())
        assert invitation.inviter == call(home, requests.Status())["id"]


def test_proposing_pausing_declining_and_removing(north, tables, tmp_path):
    create_site(home := tmp_path / "home", "Hillside", {"listen": settle(LOOPBACK)})
    with opened(home) as person:
        person.sees("No peers yet")
        call(home, requests.Join(code=call(north.home, requests.Invite())["code"]))
        data = person.goes_to("data")
        person.enters(data.forms[0].table.edit, tables[1])
        person.press("Check and save")
        person.sees("Saved as")

        studies = person.goes_to("studies")
        person.press("Propose a study")
        form = studies.form
        person.press("Review")
        person.sees('Fill in "Study name"')
        person.press("Open a study file…")
        person.picks_file(study_file(tmp_path, "ours"))
        person.until(lambda: form.editors["name"].text() == "ours")
        person.types(form.editors["training.rounds"], "many")
        person.press("Review")
        person.sees('"Rounds" = ')
        person.types(form.editors["training.rounds"], 7)
        person.press("Every other setting")
        person.types(person.until(lambda: form.editors.get("exchange.linger_minutes")), 3)
        for name, part in form.parts.items():
            person.chooses(part, "Asked to train" if name == NORTH else "Not in this study")
        person.press("Review")
        person.sees("for 7 rounds")
        person.press("Check our data")
        person.press("Propose and approve")
        person.sees(f"Still to decide: {NORTH}")
        shown = eventually(lambda: [s for s in north.status()["studies"] if s["name"] == "ours"])[0]
        assert (shown["rounds"], shown["waiting_for"]) == (7, [NORTH])

        assert north.show("ours")["settings"]["exchange"]["linger_minutes"] == 3

        person.press("Follow it in the monitor")
        person.sees(f"{NORTH} | Yet to decide")
        person.press("Pause")
        person.sees("Press Resume")
        assert call(home, requests.Show(study="ours"))["state"] == "paused"
        person.press("Resume")
        person.sees("Awaiting other sites")

        person.goes_to("studies")
        for name in "unwanted", "relayed":
            propose(north, tmp_path, tables[0], name, "Hillside")
            person.press("Back")
            person.sees(f"{name} | Needs your decision")
            person.clicks(studies.table, 0)
            if name == "unwanted":
                person.press("Decline…")
                person.press("Decline")
                person.sees("This site declined.")
            else:
                person.press("Give no data, and only pass updates on")
                person.press("Approve")
                person.sees("Approved | No data, but sees the updates")

        peers = person.goes_to("peers")
        person.clicks(peers.table, [row[0].text for row in peers.table.rows].index(NORTH))
        person.press("Remove…")
        person.press("Remove")
        person.sees(f"Removed {NORTH}.")
        assert NORTH not in [peer["name"] for peer in call(home, requests.Status())["peers"]]


def test_closing_leaves_the_site_running_and_stopping_does_not(tmp_path):
    with opened(home := tmp_path / "home", outlive=True) as person:
        person.types(person.window.first_run.name, "Harbour")
        person.press("Start a new consortium, and invite others")
        person.press("Network settings")
        person.types(person.window.first_run.listen, LOOPBACK)
        person.press("Start")
        person.sees("No peers yet")
        daemon = person.window.link.keeper.daemon.process
        person.window.activateWindow()
        person.until(person.window.isActiveWindow)
        place = str(list(SCREENS).index("audit") + 1)
        QTest.keyClick(person.window, place, Qt.KeyboardModifier.ControlModifier)
        person.sees("Who approved what")
        person.window.sidebar.themes.actions()[-1].trigger()
    try:
        assert call(home, requests.Status())["running"]
        with opened(home) as person:
            person.sees("Who approved what")
            assert person.window.sidebar.themes.actions()[-1].isChecked()
            assert person.window.link.keeper.daemon is None
            person.press("Stop this site")
            person.press("Stop")
            person.sees("This site is stopped")
            eventually(lambda: has_ended(psutil.Process(daemon.pid)))
            person.press("Start")
            person.until(lambda: person.window.link.state == "connected")
    finally:
        daemon.terminate()
        daemon.wait(30)


def test_a_minimised_window_rests_until_it_is_shown_again(north):
    with opened(north.home, may_start=False) as person:
        page, link, polls = person.goes_to("peers"), person.window.link, []
        link.changed.connect(lambda: polls.append(page.subtitle.text()))
        person.window.showMinimized()
        page.subtitle.setText("stale")
        link.poll()
        person.until(lambda: polls)
        assert polls[0] == "stale"
        assert link._timer.remainingTime() > 5000
        person.window.showNormal()
        person.sees("This site listens on")
        person.until(lambda: link._timer.remainingTime() < 1000)


def test_a_data_set_that_another_window_saved_is_kept(north, tables):
    with opened(north.home, may_start=False) as person:
        data = person.goes_to("data")
        person.enters(data.forms[0].table.edit, tables[3])
        person.sees("More columns")
        write_data_sets(north.home, theirs := {"theirs": {"path": str(tables[2])}})
        person.press("Check and save")
        person.sees('Saved as "labels"')
        assert list(read_data_sets(north.home)) == ["labels", "theirs"]
        person.press("Forget…")
        person.press("Forget")
        person.until(lambda: data.name.text() == "theirs")
        assert read_data_sets(north.home) == theirs


def test_a_fault_can_be_dismissed(north):
    with opened(north.home, may_start=False) as person:
        person.window.link.troubled.emit("Something is amiss.")
        assert "Something is amiss." in person.reads()
        person.press("Dismiss")
        assert "Something is amiss." not in person.reads()


def test_a_site_that_cannot_listen_says_why_and_starts_once_it_can(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other_program:
        address = f"127.0.0.1:{other_program.getsockname()[1]}"
        create_site(tmp_path / "home", "Harbour", {"listen": address})
        with opened(tmp_path / "home") as person:
            person.sees(f"keeps trying. Cannot listen on {address}")
            other_program.close()
            person.sees("No peers yet")
            assert "Cannot listen" not in person.reads()


def test_the_window_loads_no_torch_or_decoder_and_starts_without_its_screens():
    script = """if True:
        import sys, peerward_gui.__main__
        assert not {"numpy", "pydantic", "pyqtgraph", "zmq"} & sys.modules.keys()
        for screen in peerward_gui.screens.SCREENS.values():
            screen.load()
        assert "pyqtgraph" in sys.modules
        assert not {"torch", "pydicom", "matplotlib", "scipy"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_command_s_daemon_outlives_the_command(home, tmp_path):
    environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
    with subprocess.Popen(
        [*COMMAND, "gui", "--no-discovery", "--home", home], env=environment
    ) as gui:
        try:
            eventually(lambda: rendezvous.find(home))
        finally:
            window, daemon = psutil.Process(gui.pid).children(recursive=True)
            gui.terminate()
    eventually(lambda: has_ended(window))
    assert call(home, requests.Status())["running"]
    call(home, requests.Stop())
    eventually(lambda: has_ended(daemon))
    assert "Harbour is running" in (home / "logs" / "site.log").read_text()


def test_without_qt_the_command_says_what_to_install():
    script = (
        "import sys; sys.modules['PySide6'] = None; import peerward_agent.cli.main as m; m.main()"
    )
    done = subprocess.run([sys.executable, "-c", script, "gui"], capture_output=True, text=True)
    assert done.returncode == 1
    assert 'pip install ".[gui]"' in done.stderr
