"""What the sites' validation scores decide: who sends, when to stop, and the best round."""

import pytest

from peerward_protocol.aggregates import ValidationSummary
from peerward_protocol.best_round import improves
from tests.protocol.simulator import Simulation, mixed_sites


def summary(auc, loss=1.0):
    return ValidationSummary(
        cases=50, patients=50, loss=loss, classes=2, auc=auc, balanced_accuracy=None
    )


def peaking_at(best, **settings):
    net = Simulation(3, rounds=20, **settings)
    for node in net:
        node.validate = lambda number: summary(0.9 - abs(number - best) / 100) if number else None
    net.finish()
    return net


def test_the_best_rounds_model_is_kept_however_long_ago():
    net = peaking_at(4)
    for node in net:
        best = node.rounds.position.best
        assert (best.round, best.model) == (4, node.positions[5].base)
        assert best.model in node.disk.blobs
        assert len(node.trained) == 20


def test_with_patience_all_stop_training_and_end_with_one_model():
    net = peaking_at(4, patience=3)
    assert [max(node.trained) for node in net] == [8] * 3
    assert net.model_ids() == {net["a"].positions[9].base}


def test_a_site_that_did_not_improve_is_not_mixed_and_not_waited_for():
    net = Simulation(3, rounds=4)
    net["b"].improved = lambda number: number != 2
    net["c"].improved = lambda number: number not in (2, 4)
    began = net.now
    net.finish()
    assert [mixed_sites(net, net["c"], n) for n in (1, 2, 3, 4)] == list(
        map(set, ["abc", "a", "abc", "ab"])
    )
    assert net.now - began < 4 * max(node.pace for node in net) + 10


@pytest.mark.parametrize(
    ("new", "old", "better"),
    [
        ({"a": 0.8, "b": 0.8, "c": 0.1}, {"a": 0.7, "b": 0.7, "c": 0.9}, True),
        ({"a": 0.8}, {"a": 0.9, "b": 0.5}, False),
        ({"a": 0.8}, {"a": 0.8}, False),
        ({}, {"a": 0.8}, False),
    ],
)
def test_only_sites_that_scored_both_models_count_and_no_one_of_them_decides(new, old, better):
    new, old = ({site: summary(auc) for site, auc in of.items()} for of in (new, old))
    assert improves(new, old) == better


def test_where_no_site_has_an_auc_the_loss_decides():
    assert improves({"a": summary(None, 0.4)}, {"a": summary(None, 0.5)})
    assert not improves({"a": summary(None, 0.6)}, {"a": summary(None, 0.5)})


def test_a_site_that_returns_after_many_empty_rounds_catches_up():
    net = Simulation(3, rounds=12)
    for node in net:
        node.improved = lambda number: not 4 <= number <= 9
    net.run(rounds=1)
    net["c"].crash()
    net.until(lambda: net["a"].rounds.position.round == 8)
    net["c"].start()
    net.finish()
    assert net["c"].positions[9].base == net["a"].positions[4].base
    assert mixed_sites(net, net["a"], 10) == set("abc")


def test_a_test_only_site_that_missed_an_early_stop_gets_the_result():
    net = Simulation(3, rounds=30, patience=1, propose=False)
    for node in net:
        node.validate = lambda number: summary(0.9 - number / 100) if number else None
    net["c"].samples = 0
    net.propose()
    net.approve(*"abc")
    net.wait(1)
    net["c"].crash()
    net.finish()
    net["c"].start()
    net.finish()
    assert len(net.model_ids()) == 1
    assert len(net.taking_part()) == 3
