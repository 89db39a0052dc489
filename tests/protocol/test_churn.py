"""Sites that pause, leave, are removed, lose files or come back from a backup."""

import pytest

from peerward_protocol import events, messages
from peerward_protocol.plan import Layout, Tensor
from peerward_protocol.records import Abstention, Admission, Update, read_stored, sign
from peerward_protocol.rounds import MODEL_LOST
from tests.protocol.simulator import Simulation, is_work, mixed_sites


def work_sent_by(net, name):
    return [message for sender, _, message in net.traffic if sender == name and is_work(message)]


def test_a_paused_site_sends_nothing_and_is_mixed_again_when_it_resumes():
    net = Simulation(3, rounds=30)
    net.run(rounds=2)
    net["c"].restrict(paused=[net.study])
    net.traffic.clear()
    net.run(rounds=6)
    assert not work_sent_by(net, "c")
    net["c"].restrict()
    net.finish()
    assert mixed_sites(net, net["a"], 7) == set("ab")
    assert all(mixed_sites(net, net["a"], number) == set("abc") for number in range(12, 31))
    assert len(net.model_ids()) == 1


def test_an_approvals_end_date_stops_all_sending():
    net = Simulation(3, rounds=30, propose=False, linger_minutes=1)
    net.propose()
    net.approve("a", "b")
    net.approve("c", until=int(net.now) + 30)
    net.wait(31)
    assert work_sent_by(net, "c")
    net.traffic.clear()
    net.finish()
    assert not work_sent_by(net, "c")
    assert net["a"].rounds.position.round == 31


def test_nobody_waits_for_a_site_that_has_left_or_sends_it_anything():
    net = Simulation(4)
    net.run(rounds=2)
    net.decline("d")
    net.wait(1)
    net.traffic.clear()
    began = net.now
    net.finish()
    assert net.now - began < 5 * max(node.pace for node in net) + 5
    assert not [message for *link, message in net.traffic if "d" in link and is_work(message)]
    assert len(net.model_ids()) == 1


def test_a_removed_site_gets_nothing_through_others_and_cannot_come_back():
    net = Simulation(3, rounds=30)
    net.run(rounds=2)
    net["a"].restrict(removed=[net["c"]])
    net.traffic.clear()
    disguise = net.add("disguise")
    vouching = sign(net["c"].identity, Admission(site=disguise.id, invitation="0" * 64))
    net["b"].receive(net["c"], messages.Records(records=(vouching.raw,)))
    net.wait(60)
    assert not work_sent_by(net, "a"), "or b would pass it on"
    assert not [link for *link, _ in net.traffic if link == ["a", "c"]]
    assert disguise.id in net["b"].site.ledger.roster.sites
    assert disguise.id not in net["a"].site.ledger.roster.sites


@pytest.mark.parametrize("seed", range(6))
def test_a_site_restored_from_a_backup_signs_no_round_twice(seed):
    net = Simulation(3, seed, rounds=10)
    net.run(rounds=3)
    node = net["b"]
    backup = node.disk.backup()
    net.until(lambda: node.id in net["a"].site.ledger.studies[net.study].rounds[4 + seed % 3])
    node.crash()
    node.disk, node.pace = backup, 0.01
    node.start()
    net.finish()
    signed = [r.body for r in map(read_stored, net["a"].disk.records) if r.author == node.id]
    numbers = [body.round for body in signed if isinstance(body, Update)]
    assert len(numbers) == len(set(numbers))
    assert len(net.model_ids()) == 1


@pytest.mark.parametrize("sites", [2, 3])
@pytest.mark.parametrize("seed", range(8))
def test_a_site_that_loses_its_blobs_gets_them_back_and_holds_nobody_up(sites, seed):
    net = Simulation(sites, seed)
    net.run(rounds=1 + seed % 4)
    node = net["b"]
    if seed % 2:  # just as it has signed an update, whose delta nobody else has yet
        rounds = node.site.ledger.studies[net.study].rounds
        number = node.rounds.position.round + 1
        net.until(lambda: node.id in rounds[number])
    node.disk.blobs.clear()
    net.finish()
    (result,) = net.model_ids()
    assert result in node.disk.blobs


def paced(paces, **settings):
    net = Simulation(len(paces), propose=False, **settings)
    for node, pace in zip(net, paces, strict=True):
        node.pace, node.samples = pace, 1000 if pace else 0
    net.propose()
    net.approve(*net.nodes)
    return net


@pytest.mark.parametrize(("wait", "limit"), [(1, 60), ("auto", 40)])
def test_under_a_time_limit_a_slow_site_publishes_what_it_has_in_every_round(wait, limit):
    net = paced([40, 40, 1000], wait_minutes=wait)
    net.finish()
    assert all(mixed_sites(net, net["a"], number) == set("abc") for number in range(1, 7))
    first = net["a"].study.rounds[1][net["c"].id].body
    assert first.seconds == pytest.approx(40 + limit / 2, abs=3)
    assert first.samples == round(first.seconds)


def test_a_site_on_a_slow_line_is_not_late_round_after_round():
    net = paced([5, 5, 5], rounds=12, wait_minutes=0.2)
    honest = net["c"].receive
    net["c"].receive = lambda *said: net["c"].later(9, lambda: honest(*said))
    net.finish()
    late = "".join("-x"[outcomes["c"] == "late"] for outcomes in net["a"].outcomes.values())
    assert "x" in late
    assert "xx" not in late


def test_sites_that_only_reach_two_data_free_ones_finish_when_one_of_those_dies():
    net = paced([3, 4, 5, 6, 0, 0])
    net.cut(*"abcd")
    net.run(rounds=2)
    net["e"].crash()
    began = net.now
    net.finish()
    assert all(mixed_sites(net, net["a"], number) == set("abcd") for number in range(1, 7))
    assert len(net.model_ids()) == 1
    assert not net["f"].trained
    assert net.now - began < 120, "nobody lingers for a site with no data"


def test_sites_with_no_data_make_no_quorum():
    net = paced([3, 0, 0])
    net.wait(10)
    assert net["a"].study.abandoned


def test_a_site_with_a_full_disk_holds_nobody_up_and_comes_back():
    net = paced([5, 5, 5], rounds=30)
    net.run(rounds=2)
    net["c"].handle(events.DiskChanged(writable=False))
    stored = len(net["c"].disk.records)
    net.run(rounds=4)
    assert len(net["c"].disk.records) == stored
    net["c"].handle(events.DiskChanged(writable=True))
    net.finish()
    assert all(mixed_sites(net, net["a"], number) == set("abc") for number in range(9, 31))


def test_a_cap_slows_what_a_site_fetches_and_no_chunk_comes_twice():
    layout = Layout(tensors=(Tensor(name="weight", shape=(10, messages.CHUNK // 4)),))
    net = Simulation(2, rounds=1, layout=layout, propose=False)
    net["b"].restrict(bytes_a_second=messages.CHUNK / 30)
    net.propose()
    net.approve("a", "b")
    began, first = net.now, net.plan.first_model
    net.until(lambda: first in net["b"].disk.blobs)
    assert net.now - began == pytest.approx(9 * 30, abs=5)
    assert sum(isinstance(m, messages.Chunk) and m.blob == first for *_, m in net.traffic) == 10


@pytest.mark.parametrize("trouble", ["failing", "slow", "lied to"])
def test_a_site_that_cannot_keep_up_does_not_fill_its_disk_while_the_others_go_on(trouble):
    net = Simulation(4, rounds=80, compression="none", quorum=2)
    net.run(rounds=2)
    behind, mix = net["c"], net["c"].mix
    behind.broken = True
    behind.mix = lambda job: behind.handle(events.MixFailed(job.study, "No memory."))
    if trouble == "slow":
        behind.mix = lambda job: behind.later(12, lambda: mix(job))
    if trouble == "lied to":
        net["d"].say(Abstention(study=net.study, round=80))
    net.run(rounds=60)
    assert trouble == "slow" or behind.rounds.position.round < 5
    assert len(behind.disk.blobs) < 50
    behind.broken = False
    del behind.mix
    net.finish()
    assert len(net.model_ids()) == 1


def test_sites_that_have_all_lost_the_result_say_so_until_one_has_it_again():
    net = Simulation(2, rounds=2)
    net.finish()
    backup = net["a"].disk.backup()
    for node in net:
        node.crash()
        node.disk.blobs = {b: node.disk.blobs[b] for b in (net.plan.first_model, net.plan.fixed.id)}
        node.start()
    net.wait(90)
    assert {node.rounds.why_waiting for node in net} == {MODEL_LOST}
    net["a"].crash()
    net["a"].disk = backup
    net["a"].start()
    net.finish()
    assert {node.rounds.why_waiting for node in net} == {None}
