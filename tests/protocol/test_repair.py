"""What it costs to bring back missing records, however long the study and however many sites."""

from collections import Counter

from peerward_protocol import events, messages, repair, rounds
from peerward_protocol.records import Abstention, Admission, sign
from tests.protocol.simulator import Simulation, records_in


def sent(net, kind, to=None, by=None):
    return [
        message
        for sender, receiver, message in net.traffic
        if isinstance(message, kind) and to in (None, receiver) and by in (None, sender)
    ]


def abstain(net, name, numbers, known_to):
    """Far enough ahead of the study, and by too few, to have no effect on it."""
    for number in numbers:
        record = sign(net[name].identity, Abstention(study=net.study, round=number))
        for node in known_to:
            assert net[node].site.ledger.add(record)


def standing_still(sites):
    net = Simulation(sites, rounds=1000, propose=False)
    net.propose()
    net.approve(*list(net.nodes)[:-1])
    net.wait(10)
    net.traffic.clear()
    return net


def test_a_summary_lists_old_rounds_only_when_one_of_them_differs():
    net = standing_still(3)
    abstain(net, "a", range(2, 900), known_to="ab")
    abstain(net, "a", [900], known_to="a")
    net.wait(10)
    assert net["b"].study.abstained[900]
    assert max(len(each.buckets) for each in sent(net, messages.Summary)) <= repair.RECENT + 1
    abstain(net, "a", [1], known_to="a")
    net.wait(10)
    assert net["b"].study.abstained[1]
    assert len([r for m in sent(net, messages.Records) for r in m.records]) == 2


def test_a_site_far_behind_gets_each_record_about_once_and_the_newest_first(monkeypatch):
    monkeypatch.setattr(repair, "ANSWER_BYTES", 20_000)
    net = standing_still(8)
    abstain(net, "a", range(1, 901), known_to="abcdef")
    net.until(lambda: sum(map(len, net["g"].study.abstained.values())) == 900, limit=15, every=0.5)
    got = [r.body.round for m in sent(net, messages.Records, to="g") for r in records_in(m)]
    assert got[0] == 900
    assert len(got) < 1200, "only the first answer comes from several peers"


def test_records_that_a_site_refuses_are_not_sent_to_it_again_and_again():
    net = Simulation(3, propose=False)
    net.wait(10)
    net["a"].restrict(removed=[net["c"]])
    net.cut("a", "c")
    net["c"].handle(events.Decided(Admission(site="0" * 64, invitation="0" * 64)))
    net.traffic.clear()
    net.wait(600)
    assert "0" * 64 in net["b"].site.ledger.roster.sites - net["a"].site.ledger.roster.sites
    assert len(sent(net, messages.Records, to="a")) < 15
    net.cut("a", "b")
    net["b"].handle(events.Decided(net["b"].card().model_copy(update={"name": "B2", "serial": 1})))
    net.cuts.remove(frozenset("ab"))
    net.until(lambda: net["a"].site.ledger.roster.label(net["b"].id) == "B2", limit=5)


def test_a_record_is_passed_on_only_to_those_whom_its_sender_does_not_reach():
    net = Simulation(8, propose=False)
    net.cut("h", "bcdefg")
    net.wait(20)
    net.traffic.clear()
    net["h"].handle(events.Decided(net["h"].card().model_copy(update={"serial": 1})))
    net.wait(1)
    copies = Counter(to for _, to, m in net.traffic if isinstance(m, messages.Records))
    assert copies == dict.fromkeys("abcdefg", 1)


def test_a_finished_study_costs_nothing_until_there_is_news_of_it(monkeypatch):
    net, advanced = Simulation(2, rounds=1), []
    net.finish()
    net.wait(10)
    honest = rounds.Rounds.advance
    monkeypatch.setattr(rounds.Rounds, "advance", lambda self: advanced.append(honest(self)))
    net.wait(10)
    assert not advanced
    result = net["a"].rounds.position.base
    del net["a"].disk.blobs[result]
    net["a"].handle(events.BlobSpoilt(net.study, result))
    net.until(lambda: result in net["a"].disk.blobs and net["a"].done, limit=10)
