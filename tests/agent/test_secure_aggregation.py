"""Secure aggregation among real daemons."""

import numpy as np

from peerward_agent.store.database import Database
from peerward_protocol.records import read_stored
from tests.sites import eventually, study_file


def stored(site, kind):
    db = Database(site.home / "site.db")
    records = [record for record in map(read_stored, db.records()) if record.body.kind == kind]
    db.close()
    return records


def test_four_sites_get_past_one_that_is_killed_in_mid_round_and_then_amend(
    hurried, tables, tmp_path
):
    a = hurried.first("a")
    b, c, d = (hurried.joined(a, name) for name in "bcd")
    training, privacy = {"outer_momentum": 0.5}, {"secure_aggregation": True}
    file = study_file(tmp_path, rounds=5000, training=training, privacy=privacy)
    a("study", "propose", file, "--data", tables[0])
    for site, table in zip((b, c, d), tables[1:], strict=True):
        site("study", "approve", "tiny", "--data", table, "--yes")

    def mixed(name):
        rows = a.study()["participation"]
        return next((row["mixed"] for row in rows if row["name"] == name), 0)

    def only_d_is_missing():
        number = a.study()["round"]
        signed = {update.author for update in stored(a, "update") if update.body.round == number}
        return len(signed - {key}) == 3 and key not in signed and a.study()["waiting_for"] == ["d"]

    # With its worker stopped, d makes its offer and no more: the others' masks count on it.
    eventually(lambda: mixed("d") >= 2)
    worker, key = d.worker(), d.status()["id"]
    worker.suspend()
    eventually(only_d_is_missing)
    d.process.kill()
    worker.kill()
    d.process.wait()
    before = mixed("a")
    eventually(lambda: mixed("a") >= before + 2)
    offers = {offer.id for offer in stored(a, "offer") if offer.author == key}
    assert any(offers & each.body.shares.keys() for each in stored(a, "shares"))

    before = mixed("d")
    d.start()
    eventually(lambda: mixed("d") >= before + 2)
    a("study", "pause", "tiny")
    models = [{e["round"]: e["model_id"] for e in s.show("tiny")["history"]} for s in (a, b, c, d)]
    assert all(models[0][n] == each[n] for each in models for n in each.keys() & models[0].keys())
    assert len(set(models[0].values())) >= 6

    shown = a.show("tiny")
    assert shown["history"][0]["update_bytes"] == 2 * shown["dense_bytes"] + 8
    folder = a.home / "studies" / shown["id"] / "blobs"
    served = [path.read_bytes() for path in folder.iterdir() if "." not in path.name]
    masked = [data for data in served if len(data) > 2 * shown["dense_bytes"]]
    assert masked
    assert all(abs(np.frombuffer(data, np.uint8).mean() - 127.5) < 1 for data in masked)
    assert not any(data.startswith(b"PWD1") for data in served)
    assert list(folder.glob("*.residual"))
    assert "signed shares" in a("audit", "show").stdout

    b("study", "amend", "tiny", "--drop", "a")
    for site, table in (c, tables[2]), (d, tables[3]):
        site("study", "approve", "tiny", "--data", table, "--yes")
    eventually(lambda: len(c.show("tiny")["history"]) >= 2)
    assert c.show("tiny")["follows"] == shown["id"]
