import hashlib
import shutil
import sqlite3
from contextlib import closing

import pytest

from peerward_protocol.records import AuditHead, read_stored
from tests.quick_sites import QuickSites
from tests.sites import eventually, study_file


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tables):
    """Site b has stopped after a study with a, which is still running."""
    with QuickSites(folder := tmp_path_factory.mktemp("audit")) as sites:
        a = sites.first("a")
        b = sites.joined(a, "b")
        a("study", "propose", study_file(folder), "--data", tables[0])
        terms = "--by", "Head of radiology", "--ethics", "EK 27/001"
        b("study", "approve", "tiny", "--data", tables[1], "--yes", *terms)
        eventually(lambda: a.study()["state"] == b.study()["state"] == "done")
        b("data", "exclude", "SYNTHETIC-1-0")
        found = b.json("audit", "verify")
        b.stop()
        shutil.copytree(b.home, folder / "as-it-was")
        yield a, b, found


@pytest.fixture
def b(finished):
    site = finished[1]
    shutil.rmtree(site.home)
    shutil.copytree(site.home.with_name("as-it-was"), site.home)
    yield site
    site.stop()


def edit(site, *statement):
    with closing(sqlite3.connect(site.home / "site.db")) as db, db:
        return db.execute(*statement).fetchall()


def test_the_trail_says_who_approved_and_what_left_for_whom(finished, b):
    a, _, found = finished
    text = b("audit", "show").stdout
    for line in (
        "a approved with 48 cases",
        "b approved with 36 cases, by Head of radiology, ethics reference EK 27/001, for a",
        "b signed its update of round 2, on 36 cases, for a",
        "Sent the update of round 1 by b, for a",
        "This site excluded patients: 1",
    ):
        assert line in text
    assert "SYNTHETIC" not in b("audit", "show", "--json").stdout.upper()
    assert "Sent the first model" in a("audit", "show", "tiny").stdout
    assert found["intact"]
    signed_last = next(e["number"] for e in b.json("audit", "show") if e["event"] == "signed final")
    assert found["confirmed"]["a"] >= signed_last
    assert "No peer has vouched" in b("audit", "verify").stdout


@pytest.mark.parametrize(
    ("statement", "problem"),
    [
        ("UPDATE audit SET entry = replace(entry, '27/001', '27/002')", "has been changed"),
        ("UPDATE audit SET entry = x'ff00' WHERE number = 2", "Entry 2 has been changed"),
        ("DELETE FROM audit WHERE number = 3", "Entry 3 has been removed"),
        ("DELETE FROM audit WHERE number > 6", "cut short"),
        ("DELETE FROM audit", "cut short"),
    ],
)
def test_an_edit_fails_verification(b, statement, problem):
    edit(b, statement)
    assert problem in b("audit", "verify", status=1).stdout


def test_a_thorough_forgery_is_caught_by_the_heads_that_a_peer_holds(b):
    previous = ""
    for number, entry in edit(b, "SELECT number, entry FROM audit ORDER BY number"):
        entry = entry.replace("27/001", "27/002")
        previous = hashlib.sha256((previous + entry).encode()).hexdigest()
        edit(b, "UPDATE audit SET entry = ?, hash = ? WHERE number = ?", (entry, previous, number))
    for number, raw in edit(b, "SELECT number, raw FROM records"):
        if isinstance(read_stored(raw).body, AuditHead):
            edit(b, "DELETE FROM records WHERE number = ?", (number,))
    assert b.json("audit", "verify")["confirmed"] == {}
    b.start()
    assert "not the one that this site signed" in b("audit", "verify", status=1).stdout
