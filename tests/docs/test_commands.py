"""The manual's commands, as its pages show them, on real sites and a real PACS.

They listen on every interface and use zeroconf, so all of it runs in a network namespace that has
only loopback. A command that several pages show alike is run once.
"""

import csv
import json
import shutil
import socket
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
import tomlkit

from tests.agent.pacs import orthanc
from tests.docs.desks import PATIENTS, Desk
from tests.docs.pages import PAGES
from tests.docs.unrun import excuse
from tests.namespaces import running
from tests.sites import Sites, Wiretap, eventually, study_file


@pytest.fixture(scope="module")
def walk(tmp_path_factory):
    if why := orthanc.obstacle() or (not shutil.which("microsocks") and "needs microsocks"):
        pytest.skip(why)
    with orthanc.private_loopback(), Sites(tmp_path_factory.mktemp("manual")) as sites:
        printed = {}

        def desk(name):
            return Desk(sites.new(name), printed)

        desk("behind NAT").follow("network.md", "init")
        north, south, west = desk("north"), desk("south"), desk("west")
        found_a_consortium(north, south, west)
        start_a_study(north, south, west)
        take_things_back(north, desk)
        models = finish_the_study(north, south, west)
        use_the_model(north, south)
        use_the_pacs(south)
        join_from_behind_firewalls(north, desk("east"), desk("harbour"))
        for page in "privacy.md", "security.md", "troubleshooting.md", "commands.md":
            south.follow(page)
        north.follow("installing.md")
    north.follow("simulating.md")
    return SimpleNamespace(printed=printed, north=north, south=south, models=models)


def invite(inviter, guest):
    guest.placeholders["CODE"] = inviter.follow("README.md", "invite").strip()


def found_a_consortium(north, south, west):
    north.follow("README.md", "init", "run")
    invite(north, south)
    south.follow("README.md", "join", "run")
    invite(north, west)
    west.follow("network.md", "join CODE --name west")
    west.follow("joining.md", "run")
    eventually(lambda: len(north.site.online()) == 2)
    north.follow("consortium.md", "peers list", "doctor")


def start_a_study(north, south, west):
    """South pauses before the last site approves, so that the study waits in its first round."""
    north.write_export(0)
    south.write_export(1)
    north.follow("README.md", "study new")
    study = tomlkit.parse((north.folder / "study.toml").read_text("utf-8"))
    tiny = tomlkit.parse(study_file(north.folder).read_text("utf-8"))
    study["model"].update(tiny["model"])
    study["training"].update(tiny["training"])
    study["head"]["reads"] = "last"
    (north.folder / "study.toml").write_text(tomlkit.dumps(study), "utf-8")
    north.follow("README.md", "study propose")

    south.site.study()
    south.follow("joining.md", "status", "study show", "data check")
    german = {"normal": "unauffällig", "bacterial": "bakteriell", "viral": "viral"}
    rows = [(path, german[label]) for path, label in south.rows[:-1]]
    south.write_table("befunde.csv", [*rows, (south.rows[-1][0], "unlesbar")], ("Bild", "Befund"))
    south.follow("data.md")
    south.follow("images.md")
    south.follow("README.md", "study approve")
    south.follow("joining.md", "study pause")
    west.site.study()
    west.follow("network.md", "study approve")
    eventually(lambda: north.site.study()["state"] != "proposed")


def take_things_back(north, desk):
    """Each on a copy of the unfinished study, which never runs."""
    north.follow("upkeep.md", "backup", "menu")
    for page, *starts in (
        ("consortium.md", "study amend"),
        ("consortium.md", "peers remove"),
        ("joining.md", "data exclude", "study leave", "study purge"),
    ):
        copy = desk(starts[0])
        shutil.copy(north.folder / "backup.zip", copy.folder)
        copy.follow("upkeep.md", "restore")
        copy.follow(page, *starts)


def finish_the_study(*desks):
    north, south, _ = desks
    south.follow("joining.md", "study resume")
    eventually(lambda: all(desk.site.study()["state"] == "done" for desk in desks))
    north.follow("consortium.md", "study list", "study show")
    return {desk.site.study()["model_id"] for desk in desks}


def use_the_model(north, south):
    (south.folder / "new-images").mkdir()
    for path, _ in north.rows[:3]:
        shutil.copy(path, south.folder / "new-images")
    south.write_table("other-hospital.csv", north.rows)
    south.follow("results.md")
    half = PATIENTS // 2
    for name, rows in ("a", north.rows), ("b", south.rows[:half]), ("test", south.rows[half:]):
        north.write_table(f"{name}.csv", rows)


def use_the_pacs(south):
    with orthanc.Orthanc(south.folder / "orthanc") as pacs:
        pacs.load(path.read_bytes() for path, _ in south.rows)
        south.placeholders["pacs.example.org:104"] = f"127.0.0.1:{pacs.dicom}"
        south.follow("pacs.md")


def join_from_behind_firewalls(north, east, harbour):
    """A plain relay stands in for stunnel, which has a test of its own."""

    def proxy_listens():
        with suppress(OSError), socket.create_connection(("127.0.0.1", 1080)):
            return True

    invite(north, east)
    east.placeholders["proxy.example.org"] = "127.0.0.1"
    with running(east.folder, "microsocks", "-i", "127.0.0.1", "-p", "1080"):
        eventually(proxy_listens)
        east.follow("network.md", "join CODE --name east")
    invite(north, harbour)
    with closing(Wiretap(north.site.status()["listen"].replace("0.0.0.0", "127.0.0.1"))) as tunnel:
        harbour.placeholders["127.0.0.1:24443"] = tunnel.address
        harbour.follow("network.md", "join CODE --name harbour")


def output(walk, start):
    return next(out for line, out in walk.printed.items() if line.startswith(f"peerward {start}"))


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("page", PAGES.values(), ids=str)
def test_each_command_was_run_or_has_its_excuse(walk, page):
    assert [line for line in page.commands if line not in walk.printed and not excuse(line)] == []


def test_the_readme_leads_to_one_model_and_a_report(walk):
    assert len(walk.models - {None}) == len(walk.models) == 1
    assert "Was it worth joining?" in output(walk, "report")
    assert "pneumonia" in (walk.south.folder / "report.html").read_text("utf-8")


def test_the_examples_of_data_are_read_as_the_pages_say(walk):
    assert f"{PATIENTS} images of {PATIENTS} patients" in output(walk, "data check labels.xlsx")
    assert f"{PATIENTS - 1} images" in output(walk, "data check befunde.csv")
    assert f"{PATIENTS} images" in output(walk, "data check labels.xlsx --pacs")


def test_the_files_that_the_pages_promise_are_there(walk):
    folder = walk.south.folder
    assert len(rows_of(folder / "predictions.csv")) == len(list(folder.glob("maps/*.png"))) == 3
    assert len(rows_of(folder / "worklist.csv")) == PATIENTS
    for name in "picture.png", "model.card.md", "external.html", "external-tables", "private.toml":
        assert (folder / name).exists()
    simulated = json.loads((walk.north.folder / "run/results.json").read_bytes())
    assert set(simulated["test"]) >= {"federated", "pooled", "alone"}
