"""Changing one's mind in a running study, with real daemons."""

import datetime
import shutil

import psutil
import pytest

from tests.sites import eventually, study_file


def all_mixed(site, names):
    """Whether the site's latest finished round had updates from just these sites."""
    history = site.show("tiny")["history"]
    return history and set(history[-1]["loss"]) == set(names)


@pytest.fixture
def running(hurried, tables, tmp_path):
    """A long study between a and b, with c on the roster."""
    a = hurried.first("a")
    b, c = hurried.joined(a, "b"), hurried.joined(a, "c")
    a("study", "propose", study_file(tmp_path, rounds=5000), "--data", tables[0], "--sites", "b")
    until = datetime.date.today() + datetime.timedelta(days=30)
    terms = "--by", "Head of radiology", "--ethics", "EK 27/001", "--until", until
    b("study", "approve", "tiny", "--data", tables[1], "--yes", *terms)
    eventually(lambda: all_mixed(a, "ab"))
    shown = a("study", "show", "tiny").stdout
    assert f"by Head of radiology, ethics reference EK 27/001, until {until}" in shown
    return a, b, c


def test_a_site_is_added_pauses_and_is_removed_and_the_study_goes_on(running, tables):
    a, b, c = running
    amended = a.json("study", "amend", "tiny", "--add", "c")
    assert amended["first_round"] > 1
    c("study", "approve", "tiny", "--data", tables[2], "--yes")
    assert not list(c.home.glob("studies/*/blobs/*")), "b has not agreed that c may see the model"
    assert "It amends study" in b("study", "approve", "tiny", "--data", tables[1], "-y").stderr
    eventually(lambda: all_mixed(c, "abc"))
    assert "ethics reference EK 27/001, until" in c("study", "show", "tiny").stdout
    assert c.show("tiny")["history"][0]["round"] == amended["first_round"]
    assert [study["state"] for study in b.status()["studies"]] == ["left", "running"]

    assert c.json("study", "pause", "tiny")["state"] == "paused"
    c.stop(), c.start()
    assert c.show("tiny")["state"] == "paused"
    c("study", "resume", "tiny")
    resumed = a.show("tiny")["round"]
    eventually(lambda: a.show("tiny")["round"] > resumed + 1 and all_mixed(a, "abc"))

    assert "--yes" in a("peers", "remove", "c", status=2).stderr
    assert "Proposed again" in a.json("peers", "remove", "c", "--yes")["studies"]["tiny"]
    assert [peer["name"] for peer in a.status()["peers"]] == ["b"]
    b("study", "approve", "tiny", "--data", tables[1], "--yes")
    eventually(lambda: all_mixed(a, "ab"))
    eventually(lambda: c.online() == {"b"})
    assert len(c.status()["studies"]) == 3
    assert not c.show(c.status()["studies"][2]["id"])["history"]


def test_a_site_gets_over_an_old_backup_and_damaged_files_and_can_leave_and_purge(
    running, tables, tmp_path
):
    a, b, _ = running
    again = b("study", "approve", "tiny", "--data", tables[1], "-y", "--by", "Another", status=2)
    assert "cannot be changed" in again.stderr
    (daemon := psutil.Process(b.process.pid)).suspend()  # a stop would cost it its worker
    shutil.copytree(b.home, backup := tmp_path / "backup", ignore=shutil.ignore_patterns("scratch"))
    daemon.resume()
    backed_up = a.study()["round"]
    eventually(lambda: a.study()["round"] > backed_up + 5)
    b.stop()
    shutil.rmtree(b.home)
    backup.rename(b.home)
    b.start()
    restored = a.study()["round"]
    eventually(lambda: b.study()["rounds_done"] > restored + 2 and all_mixed(b, "ab"))
    assert not any(site["dropped"] for site in a.study()["participation"]), "none was signed twice"

    b.stop()
    for blob in b.home.glob("studies/*/blobs/*"):
        if not blob.suffix and blob.stat().st_size > 1_000_000:
            blob.write_bytes(b"\1" * blob.stat().st_size)
    b.start()
    damaged = a.study()["round"]
    eventually(lambda: b.study()["rounds_done"] > damaged + 2 and all_mixed(b, "ab"))
    assert "was damaged" in b.log.read_text()
    models = [{e["round"]: e["model_id"] for e in site.show("tiny")["history"]} for site in (a, b)]
    assert models[0][damaged + 2] == models[1][damaged + 2]

    assert "not over" in b("study", "purge", "tiny", "--yes", status=2).stderr
    b("study", "leave", "tiny", "--yes")
    eventually(lambda: a.study()["state"] == "failed")
    assert "cannot be resumed" in b("study", "resume", "tiny", status=2).stderr

    def holds_a_patient_id():
        files = [path for path in b.home.rglob("*") if path.is_file()]
        return [path.name for path in files if b"SYNTHETIC-" in path.read_bytes().upper()]

    b("data", "check", tables[1])
    assert holds_a_patient_id()
    b("study", "purge", "tiny", "--yes")
    assert not holds_a_patient_id()
    assert all(path.name.startswith("splits-") for path in b.home.glob("cache/*"))
    b("export", "tiny", "--out", tmp_path / "model.safetensors")
