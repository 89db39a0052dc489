"""Studies on bad networks. Each checks its promise, and gives what it measured."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

from tests.namespaces import PORT
from tests.sites import eventually, study_file

PATIENCE = 400


def until(condition):
    """Asking for a status costs the daemons time, so it is done at leisure."""
    return eventually(lambda: condition() or time.sleep(0.25), PATIENCE)


def begin_study(hosts, tables, data_free=(), once_proposed=lambda: None, **settings):
    file = study_file(hosts[0].home.parent, **settings)
    hosts[0]("study", "propose", file, "--data", tables[0])
    once_proposed()
    for place, host in enumerate([*hosts[1:], *data_free], 1):
        data = ["--no-data"] if host in data_free else ["--data", tables[place % len(tables)]]
        until(lambda host=host: host.status()["studies"])
        host("study", "approve", "tiny", *data, "--yes")


def rounds_done(hosts):
    return min(host.study()["rounds_done"] for host in hosts)


def finish(hosts):
    """The study as the first host shows it, once all have ended with one model."""
    until(lambda: all(host.study()["state"] == "done" for host in hosts))
    assert len({host.study()["model_id"] for host in hosts}) == 1
    return hosts[0].show("tiny")


def updates_a_round(shown):
    return [len(entry["loss"]) for entry in shown["history"]]


def mean_round(shown):
    """Without the first, in which the workers start."""
    seconds = [entry["seconds"] for entry in shown["history"][1:]]
    return sum(seconds) / len(seconds)


def models(host):
    return {entry["round"]: entry["model_id"] for entry in host.show("tiny")["history"]}


def seconds_until(condition):
    began = time.monotonic()
    until(condition)
    return time.monotonic() - began


def partition(network, tables):
    """Both halves have a quorum, so their models part, and must come together again."""
    hosts = a, b, c, d = [network.new(name) for name in "abcd"]
    network.federate(*hosts)
    begin_study(hosts, tables, rounds=80, exchange={"quorum": 2})
    until(lambda: rounds_done(hosts) >= 2)
    network.separate([a, b], [c, d])
    before = max(host.study()["rounds_done"] for host in hosts)
    apart = seconds_until(
        lambda: rounds_done(hosts) >= before + 3 and (a.online(), c.online()) == ({"b"}, {"d"})
    )
    assert models(a)[before + 3] != models(c)[before + 3]
    network.heal()
    relinked = seconds_until(lambda: all(len(host.online()) == 3 for host in hosts))
    assert updates_a_round(finish(hosts))[-1] == 4
    assert models(a)[79] == models(c)[79], "they agreed before the last round made them"
    return {"seconds apart": apart, "seconds to link again": relinked}


def chain(network, tables):
    """Each site reaches only its neighbours, and their clocks are up to thirteen years apart."""
    hosts = a, b, c, d = [network.new(name) for name in "abcd"]
    network.separate([a], [c, d])
    network.separate([b], [d])
    for host, offset in (b, "-10y"), (c, "+3y"), (d, "-5d"):
        host.set_clock(offset)
    network.federate(*hosts, chain=True)
    until(lambda: len(a.status()["peers"]) == 3)
    # Word of the far end passes along the chain only while the study runs, so that is held up.
    begin_study(hosts, tables, rounds=4, once_proposed=lambda: a.worker().suspend())

    def all_reached():
        with suppress(AssertionError):  # it exits with 1 until then
            return a.json("doctor")["peers"]

    try:
        assert [peer["state"] for peer in until(all_reached)] == ["direct", *["relayed"] * 2]
    finally:
        a.worker().resume()
    shown = finish(hosts)
    assert updates_a_round(shown) == [4] * 4
    assert all(models(host) == models(a) for host in hosts)
    assert [host.online() for host in hosts] == [{"b"}, {"a", "c"}, {"b", "d"}, {"c"}]
    years = [int(host.log.read_text()[:4]) for host in (b, c)]
    assert years[1] - years[0] in (12, 13, 14), "the clocks were wrong"
    return {"seconds a round": mean_round(shown)}


def long_distance(network, tables):
    hosts = near, far = [network.new(name) for name in ("near", "far")]
    network.delay(far, 50)
    network.federate(*hosts)
    begin_study(hosts, tables, rounds=10)
    until(lambda: rounds_done(hosts) >= 1)
    round_trip = far.round_trip(near)
    shown = finish(hosts)
    assert round_trip > 0.095
    assert updates_a_round(shown) == [2] * 10
    assert not any("offline" in host.log.read_text() for host in hosts)
    return {"round trip, ms": 1000 * round_trip, "seconds a round": mean_round(shown)}


def new_address(network, tables):
    """A site that only dials out must learn from a third one where the mover has gone."""
    hosts = mover, _, caller = [network.new(name) for name in ("mover", "anchor", "caller")]
    network.federate(*hosts, dialling_out=[caller])
    begin_study(hosts, tables, rounds=30)
    until(lambda: rounds_done(hosts) >= 2)
    mover.move_to("10.77.0.200")
    before = max(host.study()["rounds_done"] for host in hosts)
    pause = seconds_until(lambda: rounds_done(hosts) >= before + 2)
    assert updates_a_round(finish(hosts)) == [3] * 30
    known = {peer["name"]: peer for peer in caller.status()["peers"]}
    assert known["mover"]["addresses"] == [f"10.77.0.200:{PORT}"]
    until(lambda: "mover" in caller.online())
    return {"seconds without a round": pause}


def dial_out_only(network, tables):
    """No hospital takes a connection. One of the two sites that join them up is killed."""
    relays = [network.new(f"relay-{n}") for n in (1, 2)]
    hospitals = [network.new(f"hospital-{n}") for n in range(1, 7)]
    for hospital in hospitals:
        hospital.drop("tcp flags & (syn|ack) == syn")
    network.federate(*relays, *hospitals, dialling_out=hospitals)
    until(lambda: all(len(host.status()["peers"]) == 7 for host in hospitals))
    begin_study(hospitals, tables, data_free=relays, rounds=12)
    until(lambda: rounds_done(hospitals) >= 3)
    assert all(host.online() == {"relay-1", "relay-2"} for host in hospitals)
    relays[0].process.kill()
    before = max(host.study()["rounds_done"] for host in hospitals)
    assert before < 10
    pause = seconds_until(lambda: rounds_done(hospitals) >= before + 2)
    shown = finish(hospitals)
    assert updates_a_round(shown) == [6] * 12
    return {"seconds for two rounds after the kill": pause, "seconds a round": mean_round(shown)}


def cut_transfer(network, tables):
    """A third site never decides, so the large model is fetched and never trained."""
    sender, receiver, _ = hosts = [network.new(name) for name in ("sender", "receiver", "late")]
    network.federate(*hosts)
    until(lambda: len(receiver.online()) == 2)
    model = {"backbone": "vit_large_patch32_224", "image_size": 224}
    with _longest_status(sender, receiver) as waits:
        sender("study", "propose", study_file(network.folder, model=model), "--data", tables[0])
        blob = max(sender.home.glob("studies/*/blobs/*"), key=lambda path: path.stat().st_size)
        size, copy = blob.stat().st_size, receiver.home / blob.relative_to(sender.home)
        before = sender.bytes_sent()
        receiver("study", "approve", "tiny", "--data", tables[1], "--yes")
        first_half = seconds_until(lambda: sender.bytes_sent() - before > size / 2)
        network.unplug(receiver)
        assert not copy.exists()
        assert not any("offline" in host.log.read_text() for host in hosts)
        cut = seconds_until(lambda: not receiver.online() and sender.online() == {"late"})
        network.plug_in(receiver)
        second_half = seconds_until(copy.exists)
    again = (sender.bytes_sent() - before) / size - 1
    assert size > 1e9
    assert 0 <= again < 0.05
    assert sender.log.read_text().count("offline") == 1
    assert max(waits) < 5
    return {
        "GB": size / 1e9,
        "seconds for the first half": first_half,
        "seconds cut": cut,
        "seconds for the rest": second_half,
        "% sent beyond its size": 100 * again,
        "seconds for the slowest status": max(waits),
    }


@contextmanager
def _longest_status(*hosts):
    waits, over = [], Event()

    def keep_asking():
        while not over.wait(0.2):
            for host in hosts:
                began = time.monotonic()
                assert host.status()
                waits.append(time.monotonic() - began)

    with ThreadPoolExecutor(1) as pool:
        asking = pool.submit(keep_asking)
        try:
            yield waits
        finally:
            over.set()
        asking.result()


SCENARIOS = [partition, chain, long_distance, new_address, dial_out_only, cut_transfer]
