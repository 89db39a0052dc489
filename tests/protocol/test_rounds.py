import numpy as np
import pytest

from peerward_protocol import messages
from peerward_protocol.plan import Layout, Tensor
from tests.protocol.simulator import Simulation, is_work, mixed_sites, records_in


@pytest.mark.parametrize("sites", [2, 3, 7])
@pytest.mark.parametrize("compression", ["auto", "none"])
def test_every_site_ends_every_round_with_the_same_model(sites, compression):
    net = Simulation(sites, seed=sites, compression=compression)
    net.finish()
    models = [{node.positions[number + 1].base for node in net} for number in range(1, 7)]
    assert [len(ids) for ids in models] == [1] * 6
    assert len(set.union(*models)) == 6
    assert all(mixed_sites(net, net["a"], number) == set(net.nodes) for number in range(1, 7))


def test_only_deltas_travel_when_all_is_well():
    net = Simulation(3)
    net.finish()
    sent = {m.blob for _, _, m in net.traffic if isinstance(m, messages.Chunk)}
    deltas = {u.body.delta.id for u in net["a"].site.ledger.studies[net.study].updates.values()}
    assert sent == deltas | {net.plan.first_model, net.plan.fixed.id}


@pytest.mark.parametrize("seed", range(3))
def test_with_half_the_neighbours_each_model_is_the_papers_formula(seed):
    net = Simulation(5, seed, neighbours=0.5, compression="none")
    drawn, checked = set(), set()

    def check_new_models():
        for node in net:
            number = node.rounds.position.round - 1
            if number == 0 or (node.name, number) in checked:
                continue
            checked.add((node.name, number))
            names = mixed_sites(net, node, number)
            assert node.name in names
            assert len(names) == (5 if number == 6 else 3)
            drawn.add((node.name, frozenset(names)))
            expected = np.average(
                [net[name].trained[number].astype(np.float64) for name in names],
                weights=[net[name].samples for name in names],
                axis=0,
            )
            model = np.frombuffer(node.disk.blobs[node.rounds.position.base], np.float32)
            np.testing.assert_allclose(model, expected, rtol=0, atol=2e-6)
        return len(checked) == 30

    net.until(check_new_models)
    assert len(drawn) > 12, "the neighbours are drawn anew each round"
    assert len({node.positions[3].base for node in net}) > 1
    net.finish()
    assert len(net.model_ids()) == 1


def test_a_site_that_has_not_approved_sends_and_gets_no_update_or_score():
    net = Simulation(3, propose=False)
    net.propose()
    net.approve("a", "b")
    net.wait(120)
    assert not net["a"].trained, "the study starts once every site has decided"
    net.decline("c")
    net.finish()
    assert any(is_work(message) for _, _, message in net.traffic)
    assert not [m for *link, m in net.traffic if "c" in link and is_work(m)]
    assert not net["c"].trained


def test_a_site_outside_the_study_sees_the_plan_and_no_more():
    net = Simulation(3, propose=False)
    net.propose("ab")
    net.approve("a", "b")
    net.run(rounds=1)
    outsider, update = (
        net["c"],
        next(iter(net["a"].site.ledger.studies[net.study].updates.values())),
    )
    for blob in update.body.delta.id, net.plan.first_model:
        net.send(outsider, net["a"].id, messages.Want(study=net.study, blob=blob, offset=0))
    for scope in net["a"].site.ledger.buckets:
        net.send(outsider, net["a"].id, messages.Summary(scope=scope, buckets=()))
    net.finish()
    to_outsider = [m for _, receiver, m in net.traffic if receiver == "c"]
    kinds = {record.body.kind for m in to_outsider for record in records_in(m)}
    assert "plan" in kinds
    assert kinds <= {"card", "admission", "plan"}
    assert not any(map(is_work, to_outsider))


def test_sites_agree_again_one_round_after_a_partition_heals():
    net = Simulation(5, seed=7, rounds=12, quorum=2)
    net.run(rounds=1)
    with net.partition("abc", "de"):
        net.run(rounds=3)
        assert len(net.model_ids()) > 1
    net.wait(1)
    healed = max(node.rounds.position.round for node in net)
    net.finish()
    assert len({node.positions[healed + 2].base for node in net}) == 1


def test_the_study_goes_on_without_its_proposer_who_then_takes_the_result():
    net = Simulation(3, linger_minutes=1)
    net.run(rounds=2)
    net["a"].crash()
    net.finish()
    result = net.model_ids()
    net["a"].start()
    net.finish()
    assert len(result) == 1
    assert net.model_ids() == result


def test_below_a_quorum_a_site_waits_and_says_for_whom():
    net = Simulation(3)
    net.run(rounds=1)
    net.wait(0.5)
    net["b"].crash()
    net["c"].crash()
    net.wait(300)
    assert net.describe() == {"a": ("waiting", 2, sorted("bc", key=lambda name: net[name].id))}
    net["b"].start()
    net.run(rounds=2)


def test_a_slow_site_is_waited_for():
    net = Simulation(3, propose=False)
    net["c"].pace = 200
    net.propose()
    net.approve(*"abc")
    net.finish()
    assert all(mixed_sites(net, net["a"], number) == set("abc") for number in range(1, 7))


def test_a_site_that_cannot_train_holds_nobody_up_and_still_gets_the_model():
    net = Simulation(3)
    net["c"].broken = True
    net.until(lambda: net["c"].rounds.state == "failed")
    assert net["c"].rounds.trouble == "the data is gone"
    net.finish()
    assert len(net.model_ids()) == 1
    assert mixed_sites(net, net["a"], 6) == set("ab")


def test_a_study_in_which_nobody_can_train_never_counts_as_done():
    net = Simulation(3)
    for node in net:
        node.broken = True
    net.wait(600)
    net.until(lambda: {state[:2] for state in net.describe().values()} == {("failed", 1)}, 300)


def test_the_slowest_site_is_waited_for_again_after_one_failure():
    net = Simulation(3, rounds=8, propose=False)
    for node, pace in zip(net, [60, 60, 70], strict=True):
        node.pace = pace
    net.propose()
    net.approve(*"abc")
    net["c"].broken = True
    net.until(lambda: net["c"].rounds.state == "failed")
    net["c"].broken = False
    net.finish()
    assert [mixed_sites(net, net["a"], number) for number in range(2, 9)] == [set("abc")] * 7


def test_sites_say_that_they_wait_for_the_only_holder_of_the_first_model():
    net = Simulation(3, propose=False)
    net.propose()
    net.approve("a")
    net.wait(1)
    net["a"].crash()
    net.approve("b", "c")
    net.wait(60)
    assert net.describe() == {"b": ("waiting", 1, ["a"]), "c": ("waiting", 1, ["a"])}


def test_a_chain_of_sites_mixes_as_if_all_were_linked():
    net = Simulation(4, propose=False)
    net.cuts = {frozenset(pair) for pair in ["ac", "ad", "bd"]}
    net["d"].pace = 100
    net.propose()
    net.approve(*"abcd")
    net.finish()
    assert all(mixed_sites(net, net["a"], number) == set("abcd") for number in range(1, 7))
    assert len(net.model_ids()) == 1


@pytest.mark.parametrize(
    "tamper", [lambda data: data[:-9], lambda data: data[:-4] + np.float32("nan").tobytes()]
)
def test_a_malformed_update_is_left_out_and_its_site_named(tamper):
    net = Simulation(3, compression="none")
    net["c"].tamper = tamper
    net.finish()
    assert mixed_sites(net, net["a"], 3) == set("ab")
    assert {complaint.peer for complaint in net["a"].complaints} == {net["c"].id}
    assert len(net.model_ids()) == 1


def test_a_broken_transfer_resumes_where_it_stopped():
    layout = Layout(tensors=(Tensor(name="weight", shape=(20, messages.CHUNK // 4)),))
    net = Simulation(2, rounds=1, layout=layout)
    first = net.plan.first_model
    net.until(lambda: len(net["b"].disk.partial.get(first, b"")) == 12 * messages.CHUNK)
    net["b"].crash()
    net.wait(5)
    net.traffic.clear()
    net["b"].start()
    net.finish()
    again = [m.offset for *_, m in net.traffic if isinstance(m, messages.Chunk) and m.blob == first]
    assert again == [number * messages.CHUNK for number in range(12, 20)]


def test_old_blobs_are_pruned():
    net = Simulation(3, rounds=20)
    net.finish()
    # Three rounds' bases and deltas, the result, and the plan's two blobs.
    assert len(net["a"].disk.blobs) == 3 * (1 + 3) + 1 + 2
