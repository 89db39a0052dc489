"""Real daemons on a machine that fails them."""

import re
import resource
import shutil
import subprocess
import time
from contextlib import suppress

import pytest

from tests.sites import eventually, study_file


def begin(members, file, tables):
    members[0]("study", "propose", file, "--data", tables[0])
    for site, table in zip(members[1:], tables[1:], strict=False):
        site("study", "approve", file.stem, "--data", table, "--yes")


def tally(site, name):
    return next(row for row in site.study()["participation"] if row["name"] == name)


@pytest.fixture
def small_disk(tmp_path):
    """Of 48 MB, as the home folder of site c."""
    (folder := tmp_path / "c").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small disk cannot be mounted here")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_site_with_a_full_disk_says_so_and_goes_on_when_there_is_room(
    small_disk, hurried, tables, tmp_path
):
    a = hurried.first("a")
    b, c = hurried.joined(a, "b"), hurried.joined(a, "c")
    begin([a, b, c], study_file(tmp_path, rounds=5000), tables)
    eventually(lambda: c.study()["rounds_done"] >= 2)

    def fill():
        with (small_disk / "ballast").open("ab", buffering=0) as file, suppress(OSError):
            while True:
                file.write(bytes(4096))
        return re.search("is full|No space", c.study()["detail"] or "")

    eventually(fill)
    eventually(lambda: fill() and tally(a, "c")["late"] >= 2)
    assert c.study()["state"] == "failed"
    assert c.process.poll() is None

    (small_disk / "ballast").unlink()
    mixed = tally(a, "c")["mixed"]
    eventually(lambda: tally(a, "c")["mixed"] >= mixed + 3)
    models = [{e["round"]: e["model_id"] for e in site.show("tiny")["history"]} for site in (c, a)]
    assert models[0][last := max(models[0].keys() & models[1].keys())] == models[1][last]
    assert c.json("audit", "verify")["intact"]


def test_a_worker_that_is_killed_or_runs_out_of_memory_costs_no_round(quick, tables, tmp_path):
    a = quick.first("a")
    b = quick.joined(a, "b")
    model, training = {"image_size": 640}, {"batch_size": 48}
    file = study_file(tmp_path, rounds=3, model=model, training=training)
    a("study", "propose", file, "--data", tables[0])
    worker = a.worker()
    limit = worker.memory_info().data + (400 << 20)  # a step of 48 such images needs far more
    resource.prlimit(worker.pid, resource.RLIMIT_DATA, (limit, limit))
    b("study", "approve", "tiny", "--data", tables[2], "--yes")
    eventually(lambda: a.study()["rounds_done"] >= 1)
    b.worker().kill()
    eventually(lambda: a.study()["state"] == b.study()["state"] == "done", 300)
    assert "Out of memory. Each step is now taken in 2 passes." in a.log.read_text()
    assert "Out of memory" not in b.log.read_text()
    assert [row["mixed"] for row in a.study()["participation"]] == [3, 3]


def test_two_studies_share_a_site_and_a_data_free_one_links_the_hospitals(quick, tables, tmp_path):
    hub = quick.first("hub")
    a, b = (quick.joined(hub, name, "--no-listen") for name in "ab")
    eventually(lambda: len(a.status()["peers"]) == 2)
    assert "--no-data" in hub("study", "approve", "one", status=2).stderr
    for name in "one", "two":
        a("study", "propose", study_file(tmp_path, name, rounds=6), "--data", tables[0])
        b("study", "approve", name, "--data", tables[1], "--yes")
    for name in "one", "two":
        hub("study", "approve", name, "--no-data", "--yes")
    assert (
        "without data" in hub("study", "approve", "one", "--data", tables[2], "-y", status=2).stderr
    )
    for site in a, b, hub:
        eventually(lambda site=site: [s["state"] for s in site.status()["studies"]] == ["done"] * 2)
    for name in "one", "two":
        shown = [site.show(name) for site in (a, b, hub)]
        assert len({study["model_id"] for study in shown}) == 1
        assert [(row["name"], row["mixed"]) for row in shown[0]["participation"]] == [
            ("a", 6),
            ("b", 6),
        ]
    assert a.online() == {"hub"}
    assert "approved with no data, to see and pass on updates" in a("study", "show", "one").stdout


def test_a_slow_site_publishes_part_of_a_round_and_a_broken_one_is_named(quick, tables, tmp_path):
    a = quick.first("a")
    b, c = quick.joined(a, "b"), quick.joined(a, "c")
    b.misbehave("thousandfold")
    c.misbehave("dawdling")
    file = study_file(tmp_path, exchange={"wait_minutes": 0.1}, training={"local_epochs": 10})
    begin([a, b, c], file, tables)
    eventually(lambda: a.study()["state"] == "done")
    lines = [line.split() for line in a("status").stdout.splitlines()]
    assert ["b", "0", "0", "2", "0", "0"] in lines
    assert tally(a, "c")["mixed"] >= 1
    updates = [e for e in c.json("audit", "show") if e["event"] == "signed update"]
    assert all(0 < update["samples"] < 24 for update in updates)


def test_a_bandwidth_cap_holds_each_way(quick, tmp_path):
    def seconds_to_fetch(site):
        began = time.monotonic()
        site("study", "approve", "tiny", "--no-data", "--yes")
        eventually(
            lambda: len([p for p in site.home.glob("studies/*/blobs/*") if not p.suffix]) == 2
        )
        return time.monotonic() - began

    cap, sender = ("--bandwidth", "80"), quick.first("sender")
    capped = quick.joined(sender, "capped", "--no-listen", *cap)
    free = quick.joined(sender, "free", "--no-listen")
    quick.joined(sender, "undecided", "--no-listen").stop()
    sender("study", "propose", study_file(tmp_path, model={"backbone": "resnet18"}), "--no-data")
    least = sender.show("tiny")["dense_bytes"] / 1e7 - 1.5
    assert seconds_to_fetch(capped) > least
    eventually(free.study)
    sender.stop(), sender.start(*cap)
    eventually(lambda: free.name in sender.online())
    assert seconds_to_fetch(free) > least
