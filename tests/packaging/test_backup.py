import hashlib
import json
import shutil
import sqlite3
import stat
import sys
import zipfile
from contextlib import closing
from types import SimpleNamespace

import pytest

from peerward_agent.control.client import call
from peerward_agent.control.requests import Pause
from peerward_agent.data_sets import read_data_sets, write_data_sets
from peerward_agent.imaging.cases import Cases
from peerward_agent.progress import silent
from peerward_agent.store.audit import AuditTrail
from peerward_agent.upkeep.backup import LABEL, back_up
from peerward_agent.upkeep.restore import restore
from peerward_protocol.errors import InputError
from tests.in_process import at, command, json_at
from tests.sites import Site, Sites, eventually, study_file


@pytest.fixture(scope="module")
def moved(tmp_path_factory, tables):
    """Site b is backed up as it trains, loses its disk, and ends the study in another folder."""
    with Sites(folder := tmp_path_factory.mktemp("backup")) as sites:
        a = sites.first("a")
        b = sites.joined(a, "b")
        at(b, "pacs", "add", "main", "dicom://PACS@127.0.0.1:1")
        write_data_sets(b.home, {"ward": {"path": "a.csv", "pacs": str(b.home / "pacs/main.json")}})
        file = study_file(folder, rounds=8, data={"split": [0.7, 0.1, 0.2]})
        at(a, "study", "propose", file, "--data", tables[0])
        at(b, "study", "approve", "tiny", "--data", tables[1], "--yes", "--ethics", "EK 27/001")
        eventually(lambda: b.study()["rounds_done"])
        call(a.home, Pause(study="tiny", paused=True))
        back_up(b.home, folder / "b.zip", True, silent)
        saved = at(b, "backup", "--out", folder / "small.zip", "--no-images").stdout
        b.stop()
        b.start()  # so that the next entry, which the backup lacks, is signed for at once
        call(b.home, Pause(study="tiny", paused=True))
        eventually(lambda: json_at(b, "audit", "verify")["confirmed"].get("a", 0) > _end_of(folder))
        b.stop()
        shutil.rmtree(b.home)

        new = sites.new("b elsewhere")
        steps = json_at(new, "restore", folder / "b.zip")["next"]
        new.start()
        state = new.study()["state"]
        for site in a, new:
            at(site, "study", "resume", "tiny")
        eventually(lambda: a.study()["state"] == new.study()["state"] == "done")
        found = json_at(new, "audit", "verify")
        new.stop()
        yield SimpleNamespace(
            a=a, b=new, folder=folder, saved=saved, steps=steps, state=state, found=found
        )


def _end_of(folder):
    with zipfile.ZipFile(folder / "b.zip") as archive:
        copy = archive.extract("site.db", folder / "unzipped")
    with closing(sqlite3.connect(copy)) as db:
        return AuditTrail(db).head()[0]


def test_a_restored_site_waits_for_its_operator_and_then_trains_on(moved):
    a, b = moved.a, moved.b
    assert moved.state == "paused"
    assert any("study resume" in step for step in moved.steps)
    study = json_at(b, "status")["studies"][0]
    assert study["model_id"] == a.study()["model_id"]
    assert set(a.show("tiny")["history"][-1]["loss"]) == {"a", "b"}, "b trained the last round"
    assert [pacs["name"] for pacs in json_at(b, "pacs", "list")] == ["main"]
    assert read_data_sets(b.home)["ward"]["pacs"] == str(b.home / "pacs/main.json")
    assert list(b.home.glob("cache/splits-*.json")), "or a test patient could go to training"


def test_the_trail_passes_and_names_the_restore_and_what_it_lost(moved):
    found, number = moved.found, _end_of(moved.folder) + 1
    assert found["intact"]
    assert found["confirmed"]["a"] > number
    said = at(moved.b, "audit", "verify").stdout
    assert f"Entry {number} says that the site was restored" in said
    assert "that end is lost" in said
    assert "was restored from a backup of 20" in at(moved.b, "audit", "show").stdout


@pytest.mark.parametrize(
    ("old", "new", "status", "said"),
    [
        ("27/001", "27/002", 1, "not the one that this site signed"),
        ('"signed final"', '"signed nothing"', 1, "not the one that this site signed"),
        ('"backup": "2', '"backup": "1', 0, "Further restores, whose own entries are lost: 1"),
    ],
)
def test_a_restore_hides_no_rewrite(moved, tmp_path, old, new, status, said):
    shutil.copytree(moved.b.home, (site := Site(tmp_path, "b")).home)
    with closing(sqlite3.connect(site.home / "site.db")) as db, db:
        previous = ""
        for number, entry in db.execute("SELECT number, entry FROM audit").fetchall():
            entry = entry.replace(old, new)
            previous = hashlib.sha256((previous + entry).encode()).hexdigest()
            db.execute("REPLACE INTO audit VALUES (?, ?, ?)", (number, entry, previous))
    assert said in at(site, "audit", "verify", status=status).stdout


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")
def test_a_backup_and_what_it_restores_are_the_owners_alone(moved, tmp_path):
    assert "secret key" in moved.saved
    restore(moved.folder / "b.zip", home := tmp_path / "home", silent)
    for path in moved.folder / "b.zip", home, *home.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


def test_a_backup_without_images_has_no_cases_and_its_restore_asks_for_the_data(moved, tmp_path):
    _, steps = restore(moved.folder / "small.zip", tmp_path, silent)
    assert any("study approve --data" in step for step in steps)
    assert not [*tmp_path.rglob("pixels.u8"), *tmp_path.rglob("cases")]


def test_a_backup_is_of_one_moment_though_files_go_while_it_is_written(moved, tmp_path):
    restore(moved.folder / "b.zip", home := tmp_path / "home", silent)
    (cases,) = home.glob("studies/*/cases")
    blobs = {path.name: path.read_bytes() for path in cases.with_name("blobs").iterdir()}
    pixels = Cases.load(cases).pixels([0, 7])[0]

    def delete_everything(*_):
        shutil.rmtree(home / "studies", ignore_errors=True)

    back_up(home, tmp_path / "again.zip", True, delete_everything)
    shutil.rmtree(home)
    restore(tmp_path / "again.zip", tmp_path / "again", silent)
    (cases,) = tmp_path.glob("again/studies/*/cases")
    assert blobs
    assert {path.name: path.read_bytes() for path in cases.with_name("blobs").iterdir()} == blobs
    assert (Cases.load(cases).pixels([0, 7])[0] == pixels).all()


def test_a_home_that_was_moved_by_hand_is_backed_up_with_its_images(moved, tmp_path):
    restore(moved.folder / "b.zip", tmp_path / "first", silent)
    back_up((tmp_path / "first").rename(tmp_path / "second"), tmp_path / "b.zip", True, silent)
    with zipfile.ZipFile(tmp_path / "b.zip") as archive:
        assert any(name.endswith("/pixels.u8") for name in archive.namelist())


def test_a_backup_from_windows_finds_its_images_and_its_pacs_here(moved, tmp_path):
    def as_on_windows(name, data):
        if name.endswith("/cases"):
            saved = json.loads(data)
            folder = saved["pixel_files"][0].split("/")[-2]
            saved["pixel_files"] = [rf"C:\Users\op\peerward\cache\{folder}\pixels.u8"]
            saved["originals"][1] = [[r"pacs:C:\Users\op\peerward\pacs\main.json", "1.2"]]
            saved["originals"][0] = [[r"D:\export\1.png", ""]]
            return json.dumps(saved)
        return data

    _, steps = restore(rewritten(moved, tmp_path, as_on_windows), home := tmp_path / "home", silent)
    cases = Cases.load(next(home.glob("studies/*/cases")))
    assert cases.pixels([0])[0].any()
    assert cases[1].files[0].path == f"pacs:{home / 'pacs' / 'main.json'}"
    assert any("original images" in step for step in steps)


def rewritten(moved, folder, change=lambda name, data: data, extra=None):
    with (
        zipfile.ZipFile(moved.folder / "b.zip") as old,
        zipfile.ZipFile(folder / "changed.zip", "w") as new,
    ):
        for name in old.namelist():
            if (data := change(name, old.read(name))) is not None:
                new.writestr(name, data)
        if extra:
            new.writestr(extra, b"x")
    return folder / "changed.zip"


def assert_refused(file, home, said="is damaged"):
    with pytest.raises(InputError, match=said):
        restore(file, home, silent)
    assert {path.name for path in home.rglob("*")} <= {"lock"}


@pytest.mark.parametrize("name", ["../../out", "studies/../../../out", "{}/out", "control.json"])
def test_a_restore_stays_in_its_folder(moved, tmp_path, name):
    assert_refused(rewritten(moved, tmp_path, extra=name.format(tmp_path)), tmp_path / "home")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("member", "data", "said"),
    [
        ("site.db", None, "is damaged"),
        ("site.db", b"no database" * 100, "is damaged"),
        ("/cases", b"[]", "is damaged"),
        (LABEL, None, "is damaged"),
        (LABEL, b"7", "is damaged"),
        (LABEL, b'{"format": 2}', "newer Peerward"),
    ],
)
def test_a_wrong_backup_restores_nothing(moved, tmp_path, member, data, said):
    file = rewritten(moved, tmp_path, lambda name, old: data if name.endswith(member) else old)
    assert_refused(file, tmp_path / "home", said)


def test_a_damaged_backup_restores_nothing(moved, tmp_path):
    whole = (moved.folder / "b.zip").read_bytes()
    middle = whole.index(b"SQLite format 3") + 5000
    for data in whole[:middle], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]:
        (tmp_path / "bad.zip").write_bytes(data)
        assert_refused(tmp_path / "bad.zip", tmp_path / "home")


def test_neither_command_overwrites_anything(moved):
    a, file = moved.a, moved.folder / "b.zip"
    assert "holds a site" in at(a, "restore", file, status=2).stderr
    assert a.status()["name"] == "a"
    assert "exists already" in at(a, "backup", "--out", file, status=2).stderr
    assert "lost with it" in at(a, "backup", "--out", a.home, status=2).stderr
    assert "other files" in command("restore", file, "--home", file.parent, status=2).stderr
