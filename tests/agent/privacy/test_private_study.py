"""Real daemons, and what an officer would check."""

import shutil
import sqlite3

import pytest

from peerward_protocol.records import Abstention, Approval, Scores, Update, read_stored
from tests.quick_sites import QuickSites
from tests.sites import eventually, peerward_json, study_file

PATIENT = "SYNTHETIC-1-1-{:04}"


def private_file(folder, name, **privacy):
    return study_file(
        folder,
        name,
        rounds=3,
        model={"train": "head"},
        head={"batch_norm": "features"},
        data={"split": [0.6, 0.3, 0.1]},
        privacy=privacy,
    )


def state(site, name):
    return next((s["state"] for s in site.status()["studies"] if s["name"] == name), None)


@pytest.fixture(scope="module")
def finished(tables, tmp_path_factory):
    """Site b has a policy, and a backup from before it heard of the study."""
    with QuickSites(folder := tmp_path_factory.mktemp("private")) as sites:
        a = sites.first("a")
        b = sites.joined(a, "b")
        b("privacy", "policy", "--max-epsilon", "8", "--budget", "10")
        b.stop()
        shutil.copytree(b.home, folder / "backup")
        b.start()
        file = private_file(folder, "first", level="patient", epsilon=8)
        a("study", "propose", file, "--data", tables[0])
        asked = b("study", "approve", "first", "--data", tables[1], "--yes")
        eventually(lambda: state(a, "first") == state(b, "first") == "done")
        yield a, b, folder, asked.stderr


def test_no_record_carries_what_the_noise_does_not_cover(finished):
    a, b, *_ = finished
    eventually(lambda: len(a.json("privacy", "audit", "first")["audit"]) == 3)
    with sqlite3.connect(b.home / "site.db") as db:
        bodies = [read_stored(raw).body for (raw,) in db.execute("SELECT raw FROM records")]
        assert "synthetic" not in "".join(db.iterdump()).lower(), "no id is in the ledger"
    updates = [body for body in bodies if isinstance(body, Update)]
    published = {body.samples for body in bodies if isinstance(body, Approval)}
    assert len(updates) == 6
    assert {(u.loss, u.seconds, u.validation) for u in updates} == {(None, 0, None)}
    assert {update.samples for update in updates} == published
    assert not any(isinstance(body, Scores | Abstention) for body in bodies)


def test_the_same_data_has_another_fingerprint_in_each_study(finished, tables):
    a, _, folder, _ = finished
    file = private_file(folder, "again", level="patient", epsilon=8)
    a("study", "propose", file, "--data", tables[0])
    assert len({a.show(name)["sites"][0]["fingerprint"] for name in ("first", "again")}) == 2


def test_approval_status_and_report_say_what_protects_and_what_is_spent(finished, tmp_path):
    a, _, _, asked = finished
    assert "differential privacy for each patient, at epsilon 8" in asked
    assert "What does not:" in asked
    assert "training loss" not in asked
    assert 7.9 < a.study()["privacy"]["spent"] <= 8
    assert "of epsilon 8." in a("status").stdout
    trail = a("audit", "show").stdout
    assert "approved with about" in trail
    assert "cases" not in trail, "the count is of patients, with noise"
    assert "Attack AUC" in a("privacy", "audit", "first").stdout
    a("report", "first", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(words in page for words in ("Privacy spent", "Membership audit", "DP-SGD"))


def test_an_exported_model_holds_nothing_without_noise_unless_asked(finished, tmp_path):
    a, *_ = finished
    for words, said in ((), "epsilon bounds what the file"), (["--recalibrate"], "but not for"):
        a("export", "first", "--out", tmp_path / "model.safetensors", *words)
        assert said in (tmp_path / "model.card.md").read_text("utf-8")


def test_no_plan_overrides_a_sites_policy_or_its_patients_budget(finished, tables):
    _, b, folder, _ = finished
    refusals = {
        "requires differential privacy": {},
        "epsilon 8 at most": {"level": "site", "epsilon": 8.5},
        "gives each a budget of 10": {"level": "patient", "epsilon": 3},
    }
    for cause, privacy in refusals.items():
        file = private_file(folder, "second", **privacy)
        assert cause in b("study", "propose", file, "--data", tables[1], status=2).stderr
    assert "above 0" in b("privacy", "policy", "--budget", "nan", status=2).stderr
    ledgers = [b.json("privacy", "show", "--patient", PATIENT.format(n)) for n in (4, 5, 6, 999)]
    assert {round(ledger["most_spent"]) for ledger in ledgers} == {0, 8}
    assert ledgers[-1]["studies"] == []


def test_a_site_restored_from_before_the_study_charges_it_to_every_patient(finished):
    _, b, folder, _ = finished
    before = b.json("privacy", "show")
    assert not before["studies"][0]["recovered"]
    b.stop()
    shutil.rmtree(b.home)
    (folder / "backup").rename(b.home)
    b.start()
    (study,) = eventually(lambda: b.json("privacy", "show", "--patient", "anyone")["studies"])
    assert study["recovered"]
    assert before["most_spent"] <= study["spent"] == 8


def test_site_level_noise_runs_under_secure_aggregation(tables, tmp_path):
    file = private_file(tmp_path, "sites", level="site", epsilon=4, secure_aggregation=True)
    given = [word for table in tables[:3] for word in ("--site", table)]
    results = peerward_json("simulate", file, *given, "--out", tmp_path / "out")
    assert len({site["model_id"] for site in results["sites"]}) == 1
    assert all(3.9 < site["epsilon_spent"] <= 4 for site in results["sites"])
    assert not any(each["loss"] or each["validation"] for each in results["rounds"])
