"""Separately started daemons, set up as the manual says."""

import csv
import hashlib
import io
from contextlib import closing

import numpy as np
import psutil
import pytest
import safetensors.numpy

from peerward_agent.network.interfaces import free_addresses
from peerward_agent.store.blobs import Blobs
from peerward_agent.store.database import Database
from peerward_protocol.identity import Identity
from peerward_protocol.ledger import Ledger
from peerward_protocol.records import read_stored
from tests.quick_sites import QuickSites
from tests.sites import Wiretap, eventually, has_ended, peerward, study_file


def stored_study(site, name="tiny"):
    """What a site has on disk."""
    with closing(Database(site.home / "site.db")) as db:
        ledger = Ledger(Identity(db.secret).site)
        for raw in db.records():
            ledger.add(read_stored(raw))
        study = ledger.find_study(name)
        models = {entry["round"]: entry["model_id"] for entry in db.history(study.id)}
    return study, Blobs(site.home / "studies" / study.id / "blobs"), models


def run_study(members, file, tables):
    members[0]("study", "propose", file, "--data", tables[0])
    for site, table in zip(members[1:], tables[1:], strict=False):
        site("study", "approve", file.stem, "--data", table, "--yes")
    eventually(lambda: all(site.show(file.stem)["state"] == "done" for site in members))


@pytest.fixture(scope="module")
def pair(tmp_path_factory, tables):
    """Two sites whose workers are warm, and what passed between them in their first study."""
    with QuickSites(folder := tmp_path_factory.mktemp("pair")) as sites:
        listen = next(free_addresses("127.0.0.1"))
        with closing(tap := Wiretap(listen)):
            first = sites.first("St-Elsewhere", "--listen", listen, "--advertise", tap.address)
            second = sites.joined(first, "County-General", "--no-listen")
            file = study_file(folder, "confidential-study", 3, exchange={"compression": "none"})
            run_study([first, second], file, tables)
            yield sites, first, second, second.status(), b"".join(tap.captured)


def test_three_hospitals_end_with_one_model_despite_a_crash(quick, tables, tmp_path):
    north = quick.first("north")
    south, west = quick.joined(north, "south"), quick.joined(north, "west")
    eventually(lambda: south.online() == {"north", "west"})
    north("study", "propose", study_file(tmp_path, rounds=12), "--data", tables[0])

    asked = south("study", "approve", "tiny", "--data", tables[1], status=2)
    assert "What leaves a site" in asked.stderr
    assert "--yes" in asked.stderr
    south("study", "approve", "tiny", "--data", tables[1], "--yes")
    eventually(lambda: north.study()["waiting_for"] == ["west"])
    assert (north.study()["state"], north.study()["round"]) == ("proposed", 0)
    assert "no model" in north("export", "tiny", "--out", tmp_path / "early", status=2).stderr
    assert not list(west.home.glob("studies/*/blobs/*")), (
        "nothing reaches a site before it approves"
    )

    west.stop()
    west("study", "approve", "tiny", "--data", tables[2], "--yes")
    west.start()
    eventually(lambda: west.study()["rounds_done"] >= 2)
    children = psutil.Process(west.process.pid).children(recursive=True)
    west.process.kill()
    eventually(lambda: all(map(has_ended, children)), 10)
    west.start("--until-done", "tiny")
    assert west.process.wait(120) == 0
    eventually(lambda: north.study()["state"] == south.study()["state"] == "done")

    shown = [site.json("study", "show", "tiny") for site in (north, south, west)]
    assert {(study["state"], study["round"]) for study in shown} == {("done", 12)}
    assert len({study["model_id"] for study in shown}) == 1
    assert [len(entry["loss"]) for entry in shown[0]["history"]] == [3] * 12
    assert [site["samples"] for site in shown[0]["sites"]] == [48, 36, 24]

    exported = tmp_path / "model.safetensors"
    west("export", shown[0]["id"][:8], "--out", exported)
    tensors = safetensors.numpy.load_file(exported)
    layout = stored_study(west)[0].plan.layout
    raw = b"".join(tensors[name].tobytes() for name in sorted(t.name for t in layout.tensors))
    assert hashlib.sha256(raw).hexdigest() == shown[0]["model_id"]
    by_file = peerward("predict", exported, tables[3]).stdout
    assert north("predict", "tiny", tables[3]).stdout == by_file
    assert len(list(csv.DictReader(io.StringIO(by_file)))) == 30


def test_with_half_the_neighbours_each_model_is_the_formula(pair, tables, tmp_path):
    sites, first, second, *_ = pair
    members = [first, second, third := sites.joined(first, "third")]
    eventually(lambda: len(third.online()) == 2)
    exchange = {"neighbours": 0.5, "compression": "none"}
    file = study_file(tmp_path, "halves", rounds=3, exchange=exchange)
    run_study(members, file, [tables[0], *tables[2:]])
    third.stop()
    stored = [stored_study(site, "halves") for site in members]
    study = stored[0][0]
    files = {blob: blobs.path(blob) for _, blobs, _ in stored for blob in blobs.held()}

    def trained(update):
        base = np.fromfile(files[update.body.base], "<f4").astype(np.float64)
        return base + np.fromfile(files[update.body.delta.id], "<f4", offset=4)

    for site, (_, _, models) in zip(members, stored, strict=True):
        me = site.json("status")["id"]
        for number in 1, 2, 3:
            last = number == 3
            named = study.finals[me] if last else study.rounds[number + 1][me]
            mixed = study.updates_of(named.body.derivation)
            assert len(mixed) == (3 if last else 2)
            assert me in {update.author for update in mixed}
            weights = [study.approved[update.author].samples for update in mixed]
            expected = np.average([trained(update) for update in mixed], axis=0, weights=weights)
            model = np.fromfile(files[models[number]], "<f4")
            np.testing.assert_allclose(model, expected, rtol=1e-6, atol=2e-7)
            assert np.abs(model - trained(mixed[0])).max() > 1e-4
    assert len({models[1] for *_, models in stored}) > 1
    assert len({models[3] for *_, models in stored}) == 1


def test_a_capture_holds_no_weights_or_names_and_matches_the_count(pair):
    _, first, _, counted, capture = pair
    study, blobs, _ = stored_study(first, "confidential-study")
    secrets = [b"St-Elsewhere", b"County-General", b"confidential", b"pneumonia", b"test_resnet"]
    secrets += [study.id.encode(), *(site.encode() for site in study.plan.sites)]
    for blob in study.plan.first_model, *(u.body.delta.id for u in study.updates.values()):
        data = bytes(blobs.read(blob))
        pieces = [data[at : at + 16] for at in range(4, len(data) - 16, 4096)]
        secrets += [piece for piece in pieces if len(set(piece)) > 10]
    assert len(secrets) > 100
    assert [secret for secret in secrets if secret in capture] == []

    dense = study.plan.layout.dense_bytes
    traffic = counted["bytes_sent"] + counted["bytes_received"]
    assert traffic > 6 * dense, "all six updates passed through the tap"
    assert abs(len(capture) - dense - study.plan.fixed.size - traffic) < 0.01 * traffic


def test_an_excluded_patient_leaves_training_and_too_few_send_nothing(pair, tables, tmp_path):
    _, first, second, *_ = pair
    patients = [row["patient"] for row in csv.DictReader(tables[1].open())]
    reply = second.json("data", "exclude", *(f" {patient.lower()}" for patient in patients[:6]))
    assert reply["excluded"] == 6
    file = study_file(tmp_path, rounds=5000)
    first("study", "propose", file, "--data", tables[0], "--sites", second.name)
    second("study", "approve", "tiny", "--data", tables[1], "--yes")
    eventually(lambda: second.show("tiny")["rounds_done"] >= 1)
    assert [site["samples"] for site in first.json("study", "show", "tiny")["sites"]] == [30, 48]

    assert second.json("data", "exclude", patients[6], "nobody")["cases"] == {
        patients[6]: 2,  # one in each study of this table
        "nobody": 0,
    }
    since = second.show("tiny")["round"]
    eventually(lambda: second.show("tiny")["rounds_done"] > since)
    second("data", "exclude", *patients[7:27])
    eventually(lambda: second.show("tiny")["state"] == "failed")
    assert "fewer than 10" in second.show("tiny")["detail"]
    eventually(lambda: first.show("tiny")["state"] == "waiting")
    assert first.show("tiny")["waiting_for"] == [second.name]
    me = second.status()["id"]
    updates = stored_study(second)[0].updates.values()
    samples = [update.body.samples for update in updates if update.author == me]
    assert (samples[0], samples[-1], set(samples)) == (30, 29, {30, 29})
