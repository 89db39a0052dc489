import json
import logging
import sys
import zipfile
from contextlib import closing

import pytest

from peerward_agent import logs
from peerward_agent.imaging.pacs.archive import Archive, add_archive
from peerward_agent.store.database import Database
from tests.in_process import at, command, json_at
from tests.sites import eventually, study_file

log = logging.getLogger("peerward")


def contents(file):
    with zipfile.ZipFile(file) as bundle:
        return {name: bundle.read(name).decode() for name in bundle.namelist()}


def test_a_bundle_holds_no_patient_no_file_name_and_no_secret(sites, tables, tmp_path, monkeypatch):
    monkeypatch.setenv("PEERWARD_PROXY_PASSWORD", "planted-proxy-password")
    north = sites.first("north")
    south = sites.joined(north, "south")
    url, secret = "https://127.0.0.1:1/planted-token/dicom-web", "planted-pacs-password"
    add_archive(north.home, Archive(name="main", url=url, user="planted-user", secret=secret))
    at(north, "data", "exclude", "planted-patient-4711")
    at(north, "study", "propose", study_file(tmp_path), "--data", tables[0])
    # A fault whose message quotes a patient's folder, which reaches the status and the log.
    (cases,) = north.home.glob("studies/*/cases")
    saved = json.loads(cases.read_bytes()) | {"pixel_files": ["/export/planted-Doe^Jane/1.dcm"]}
    cases.write_text(json.dumps(saved))
    at(south, "study", "approve", "tiny", "--data", tables[1], "--yes")
    eventually(lambda: "planted-Doe" in (north.study()["detail"] or ""))
    assert "planted-Doe" in (north.home / "logs" / "site.log").read_text()

    found = contents(json_at(north, "support", "--out", tmp_path)["out"])
    text = "".join(found.values())
    control = json.loads((north.home / "control.json").read_text())["secret"]
    with closing(Database(north.home / "site.db")) as db:
        key = db.secret.hex()
    for planted in "planted", "synthetic-", "labels.csv", str(tables[0].parent), control, key:
        assert planted.lower() not in text.lower()
    parts = {name[:-5]: json.loads(found[name]) for name in found if name.endswith(".json")}
    assert [part for part in parts.values() if "failed" in part] == []
    assert parts["status"]["studies"][0]["state"] == "failed"
    assert parts["pacs"][0]["has_secret"]
    assert parts["doctor"]["peers"][0]["reached"]
    assert "torch" in parts["versions"]["packages"]
    assert "south is online." in found["shareable.log"]
    assert "Training failed, and will be tried again: [withheld]" in found["shareable.log"]
    assert "PeerwardError" in found["shareable.log"]


def test_a_broken_site_still_gives_a_bundle(tmp_path):
    (tmp_path / "site.db").write_bytes(b"not a database" * 100)
    command("support", "--home", tmp_path, "--out", tmp_path / "bundle.zip")
    found = contents(tmp_path / "bundle.zip")
    assert "DatabaseError" in found["status.json"]
    assert json.loads(found["versions.json"])["protocol"] == 1


def test_no_way_of_logging_puts_text_into_the_shareable_log(tmp_path):
    patient = "".join(["Doe", "^Jane"])

    def log_and_fail():
        with logs.logging_to(tmp_path, lambda: {"north"}):
            log.warning("%s lost %s in round %d", "north", patient, 3)
            log.warning(f"Cannot read {patient}")
            log.warning("%(who)s", {"who": patient})
            log.warning("%s", ValueError(patient))
            logging.getLogger("a.library").warning("Patient %d, %s", 47114711, patient)
            raise FileNotFoundError(2, patient, patient) from KeyError(patient)

    with pytest.raises(FileNotFoundError):
        log_and_fail()
    full, shareable = (
        (tmp_path / logs.FOLDER / name).read_text() for name in (logs.FULL, logs.SHAREABLE)
    )
    assert full.count(patient) >= 6
    assert "Jane" not in shareable
    assert "47114711" not in shareable
    assert "north lost [withheld] in round 3" in shareable
    assert "FileNotFoundError, errno 2" in shareable


def test_logs_rotate_and_stay_private(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "MAX_BYTES", 1000)
    with logs.logging_to(tmp_path, set):
        for number in range(300):
            log.warning("Line %d.", number)
    files = list((tmp_path / logs.FOLDER).iterdir())
    assert len(files) == 2 * (1 + logs.OLDER_KEPT)
    assert max(file.stat().st_size for file in files) <= 1000
    assert (tmp_path / logs.FOLDER / logs.FULL).read_text().endswith("Line 299.\n")
    assert sys.platform == "win32" or {file.stat().st_mode & 0o077 for file in files} == {0}


def test_a_log_that_cannot_be_written_stops_nothing(tmp_path, capsys):
    (tmp_path / logs.FOLDER).touch()
    with logs.logging_to(tmp_path, set):
        log.warning("Lost.")
    assert capsys.readouterr().err == ""
