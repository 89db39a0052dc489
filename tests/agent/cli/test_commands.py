import json
import os
import sqlite3
import time

import pytest

from peerward_agent.control.client import call
from peerward_agent.control.requests import Propose
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.synthetic import write_site
from peerward_agent.study_file import read_study_file
from tests.sites import eventually, peerward, study_file


@pytest.fixture
def alone(sites):
    site = sites.new("alone")
    site("init", "--name", "Hôpital [b]Nord", "--listen", "127.0.0.1:0")
    return site


def test_help_and_status_load_nothing_heavy(alone):
    for words in ["--help"], ["status", "--home", alone.home]:
        imports = peerward(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
        assert "typer" in loaded
        assert not loaded & {"torch", "numpy", "zeroconf", "rich", "sklearn", "pydicom"}


def test_shared_options_may_stand_anywhere(alone):
    expected = alone.json("status")
    assert (expected["name"], expected["peers"], expected["studies"]) == ("Hôpital [b]Nord", [], [])
    assert json.loads(peerward("--json", "--home", alone.home, "-y", "status").stdout) == expected
    assert peerward("study", f"--home={alone.home}", "list", "--json").stdout.strip() == "[]"
    by_variable = peerward("status", env=os.environ | {"PEERWARD_HOME": str(alone.home)})
    assert by_variable.stdout.startswith("Hôpital [b]Nord is not running")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["status"], "peerward init"),
        (["join", "pw1abc", "--name", "x"], "not a whole invitation"),
        (["init", "--name", "x", "--listen", "5555"], "HOST:PORT"),
        (["init", "--name", " ", "--no-listen"], "printable"),
        (["predict", "gone.safetensors", "."], "no model file"),
        (["predict", __file__, "."], "not a whole model"),
        (["simulate", "gone.toml", "--site", ".", "--site", ".", "--out", "o"], "gone.toml"),
        (["simulate", "gone.toml", "--site", ".", "--out", "o"], "2 to 100 sites"),
    ],
)
def test_bad_input_exits_with_2_and_its_cause_and_changes_nothing(words, said, tmp_path):
    assert said in peerward(*words, "--home", "home", status=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []


def test_init_overwrites_nothing(alone, tmp_path):
    before = alone.json("status")["id"]
    assert "already" in alone("init", "--name", "again", "--no-listen", status=2).stderr
    assert alone.json("status")["id"] == before
    busy = peerward("init", "--name", "x", "--no-listen", "--home", tmp_path, status=2)
    assert "holds other files" in busy.stderr


def test_one_home_has_one_daemon_and_a_taken_port_is_not_remembered(sites, alone):
    other, listen = sites.first("other"), alone.json("status")["listen"]
    assert "running already" in other("run", "--no-discovery", status=1).stderr
    taken = alone("run", "--no-discovery", "--listen", other.status()["listen"], status=2)
    assert "Cannot listen" in taken.stderr
    assert alone.json("status")["listen"] == listen


def test_a_home_from_a_later_version_is_left_alone(alone):
    with sqlite3.connect(alone.home / "site.db") as db:
        db.execute("PRAGMA user_version = 99")
    assert "Upgrade Peerward" in alone("status", status=1).stderr


def test_a_damaged_database_is_named(alone):
    (alone.home / "site.db").write_bytes(b"not a database" * 100)
    assert "backup" in alone("status", status=1).stderr


def test_a_proposal_that_is_broken_off_is_not_signed(quick, tables, tmp_path):
    north, file = quick.first("north"), study_file(tmp_path)
    quick.joined(north, "south").stop()
    request = Propose(settings=read_study_file(file), source=DataSource(path=tables[0]))

    def press_ctrl_c(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        call(north.home, request, press_ctrl_c)
    north("study", "propose", study_file(tmp_path, "second"), "--data", tables[0])
    assert [study["name"] for study in north.status()["studies"]] == ["second"]


def test_a_study_is_proposed_and_declined_with_care(quick, tables, tmp_path):
    north, file = quick.first("north"), study_file(tmp_path)
    propose = "study", "propose", file, "--data", tables[0]
    assert "two sites or more" in north(*propose, status=2).stderr
    south, west = quick.joined(north, "south"), quick.joined(north, "west")
    assert "north, south, west" in north(*propose, "--sites", "east", status=2).stderr
    north(*propose, "--sites", "South")
    assert "another name" in north(*propose, status=2).stderr
    outside = west("study", "approve", "tiny", "--data", tables[2], "--yes", status=2)
    assert "does not list this site" in outside.stderr

    few = write_site(tmp_path / "few", dict.fromkeys(["normal", "effusion"], 4), 0, 0)
    assert (
        "fewer than 10" in south("study", "approve", "tiny", "--data", few, "-y", status=2).stderr
    )
    south("study", "decline", "tiny")
    eventually(lambda: north.study()["state"] == "failed")
    assert south.json("study", "list")[0]["state"] == "left"
    assert "south (key" in north("study", "show", "tiny").stdout


def test_being_told_to_stop_over_and_over_is_no_error(alone):
    alone.start()
    while alone.process.poll() is None:
        alone.process.terminate()
        time.sleep(0.001)
    assert "has stopped." in alone.log.read_text()
    assert "Traceback" not in alone.log.read_text()
