"""Sites that are broken or hostile, in the simulator."""

import numpy as np
import pytest

from peerward_protocol import codecs, events, messages
from peerward_protocol.plan import Blob
from peerward_protocol.records import Abstention, Update
from peerward_protocol.values import digest
from tests.protocol.simulator import Simulation


def scaled(factor):
    return lambda data: codecs.encode_dense(np.frombuffer(data, "<f4", offset=4) * factor)


def outcomes_of(net, name, seen_by="a"):
    return [outcomes[name] for outcomes in net[seen_by].outcomes.values()]


def edit_updates(node, **changes):
    """The node signs these in place of the truth."""
    publish = node.site._publish

    def lie(body, patients=0):
        publish(body.model_copy(update=changes) if isinstance(body, Update) else body, patients)

    node.site._publish = lie


def started(sites, prepare, **settings):
    net = Simulation(sites, propose=False, **{"compression": "none"} | settings)
    prepare(net)
    net.propose()
    net.approve(*net.nodes)
    return net


def finish_without(net, name):
    honest = [node for node in net if node.name not in name]
    net.until(lambda: all(node.done for node in honest), limit=5000, every=1)
    assert len({node.rounds.position.base for node in honest}) == 1


def test_a_thousandfold_update_is_clipped_in_every_round():
    net = Simulation(3, compression="none")
    net["c"].tamper = scaled(1000)
    net.finish()
    assert outcomes_of(net, "c") == ["clipped"] * 6
    assert outcomes_of(net, "b") == ["mixed"] * 6
    (result,) = net.model_ids()
    assert np.abs(np.frombuffer(net["a"].disk.blobs[result], "<f4")).max() < 20


def test_a_delta_sent_again_in_a_later_round_is_dropped():
    net, sent = Simulation(3), []
    net["c"].tamper = lambda data: sent.append(data) or sent[0]
    net.finish()
    assert outcomes_of(net, "c") == ["mixed"] + ["replayed"] * 5


def test_naming_anothers_delta_with_a_false_size_does_that_site_no_harm():
    net = Simulation(3, rounds=1, propose=False, compression="none")
    data = codecs.encode_dense(np.ones(3008, np.float32))
    net["a"].pace, net["b"].pace, net["c"].pace = 1, 9, 2
    net["b"].tamper = lambda _: data
    edit_updates(net["c"], delta=Blob(id=digest(data), size=5))
    net.propose()
    net.approve(*"abc")
    net.finish()
    assert outcomes_of(net, "b")[-1] == "mixed"
    assert net["b"].id not in {complaint.peer for complaint in net["a"].complaints}


@pytest.mark.parametrize("number", [3, 6])
def test_two_updates_for_one_round_are_both_dropped_and_the_sites_still_agree(number):
    def prepare(net):
        net["a"].pace, net["c"].pace = 20, 1

    net = started(4, prepare)
    net.until(lambda: net["c"].id in net["c"].study.rounds[number])
    first = net["c"].study.rounds[number][net["c"].id].body
    net["c"].say(first.model_copy(update={"loss": 2.0}), net["b"])
    net.finish()
    assert net["a"].outcomes[number]["c"] == net["b"].outcomes[number]["c"] == "signed twice"
    assert len(net.model_ids()) == 1


@pytest.mark.parametrize(
    "lie", [{"base": "f" * 64, "derivation": ()}, {"delta": Blob(id="f" * 64, size=99)}]
)
def test_a_wary_study_goes_on_without_an_update_that_cannot_be_had(lie):
    def prepare(net):
        for name in "fg":
            edit_updates(net[name], **lie)

    net = started(7, prepare, rule="geometric-median", rounds=3, linger_minutes=1)
    finish_without(net, "fg")
    assert "mixed" not in outcomes_of(net, "g")
    assert set(outcomes_of(net, "e")) == {"mixed"}


def test_a_wary_study_goes_on_without_a_site_that_only_ever_promises():
    def prepare(net):
        net["d"].train = lambda job: None

    net = started(4, prepare, rule="geometric-median", rounds=3, linger_minutes=1)
    finish_without(net, "d")
    assert outcomes_of(net, "d") == ["late"] * 3


def test_signing_far_ahead_makes_nobody_skip_a_round():
    net = Simulation(7, rule="geometric-median")
    net.run(rounds=1)
    for name in "fg":
        for number in range(3, 7):
            net[name].say(Abstention(study=net.study, round=number))
    net.finish()
    assert all(outcomes_of(net, name) == ["mixed"] * 6 for name in "abcde")


def test_a_flood_is_cut_off_and_named_and_the_others_are_still_heard():
    net = Simulation(3)
    net.run(rounds=1)
    ask = messages.Summary(scope="roster", buckets=())
    net.traffic.clear()
    for _ in range(20_000):
        net["a"].receive(net["c"], ask)
    answers = [m for *_, m in net.traffic if isinstance(m, messages.Records)]
    assert 1000 < len(answers) < 12_000
    assert {(c.peer, c.reason) for c in net["a"].complaints} == {
        (net["c"].id, "it sends more than any site needs to")
    }
    net.finish()
    assert outcomes_of(net, "b") == ["mixed"] * 6


def test_a_peer_cannot_fill_the_disk_with_records():
    net = Simulation(3, rounds=50)
    net.run(rounds=2)
    update = net["c"].study.rounds[1][net["c"].id].body
    for loss in range(100):
        net["c"].say(update.model_copy(update={"loss": loss + 0.5}), net["a"])
    net.wait(1)
    kept = [u for u in net["a"].study.updates.values() if u.author == net["c"].id]
    assert sum(u.body.round == 1 for u in kept) == 16
    assert "too many records" in net["a"].complaints[-1].reason


def test_garbage_is_named():
    net = Simulation(2, propose=False)
    net.wait(2)
    net["a"].handle(events.Received(net["b"].id, b"\1" + b"\x91" * 100_000))
    assert [complaint.reason for complaint in net["a"].complaints] == ["a message is malformed"]


def test_a_card_with_anothers_link_key_is_refused():
    net = Simulation(3, propose=False)
    net.wait(2)
    true = net["b"].identity.curve.public
    net["c"].say(net["c"].card().model_copy(update={"curve": true, "serial": 1}), net["a"])
    net.wait(1)
    roster = net["a"].site.ledger.roster
    assert [site for site, card in roster.cards.items() if card.curve == true] == [net["b"].id]
    assert net["a"].complaints[0].peer == net["c"].id
