"""Secure aggregation in the simulator: sites that drop out, come back, break, or lie."""

import numpy as np
import pytest

from peerward_protocol import effects, events, messages
from peerward_protocol.aggregates import ValidationSummary
from peerward_protocol.errors import InputError
from peerward_protocol.privacy_settings import smallest_sum
from peerward_protocol.records import Approval, Update
from peerward_protocol.secure.records import Shares, Survivors, Void
from peerward_protocol.settings import StudySettings
from peerward_protocol.site import Site
from tests.protocol.exposure import Exposure
from tests.protocol.parsers import VALIDATION
from tests.protocol.schedules import SMALL
from tests.protocol.simulator import PATIENTS, Simulation, is_work, mixed_sites, records_in

STEPS = ["offer", "update", "survivors", "shares"]


def secure(sites, rounds=4, **options):
    options = {"linger_minutes": 0.5, "layout": SMALL} | options
    return Simulation(sites, rounds=rounds, secure=True, **options)


def model(node, number):
    return np.frombuffer(node.disk.blobs[node.positions[number + 1].base], np.float32)


def check_exposure(net, sites=None):
    exposure = Exposure()
    for *_, message in net.traffic:
        exposure.watch(message)
        assert getattr(message, "blob", None) not in net.unmasked
    return exposure.check(smallest_sum(sites or len(net.nodes)))


def when_signing(node, kind, number, deed, reaching=0):
    """Once: when the node has stored such a record, and sent it to so many peers."""
    honest, left = node.carry_out, None

    def carry_out(effect):
        nonlocal left
        life = node.life
        honest(effect)
        if isinstance(effect, effects.StoreRecord) and effect.record.author == node.id:
            body = effect.record.body
            left = reaching if (body.kind, getattr(body, "round", 0)) == (kind, number) else left
        elif left and isinstance(effect, effects.Send):
            left -= 1
        if left == 0:
            left, node.carry_out = None, honest
            deed()
            if node.life != life:
                node.carry_out = lambda effect: node.site and honest(effect)

    node.carry_out = carry_out


@pytest.mark.parametrize("rule", ["weighted-mean", "mean"])
def test_a_round_gives_every_site_the_plain_mean(rule):
    net = secure(4, rounds=1, rule=rule)
    net.finish()
    weights = [node.samples if rule == "weighted-mean" else 1 for node in net]
    exact = np.average([node.trained[1].astype(float) for node in net], axis=0, weights=weights)
    assert np.abs(model(net["a"], 1) - exact).max() < 5e-7
    assert len(net.model_ids()) == 1
    assert check_exposure(net) == 1


@pytest.mark.parametrize("returns", [False, True], ids=["for good", "and returns"])
@pytest.mark.parametrize("reaching", [0, 1, 3], ids=["unsent", "sent to one", "sent to all"])
@pytest.mark.parametrize("step", STEPS)
def test_four_sites_get_past_one_that_drops_out_at_any_step(step, reaching, returns):
    net = secure(4, rounds=6 if returns else 3)
    when_signing(net["d"], step, 2, net["d"].crash, reaching)
    net.until(lambda: 3 in net["a"].positions)
    assert not net["d"].site
    inside = mixed_sites(net, net["a"], 2)
    sent_all = {"offer": False, "update": False, "survivors": "d" in inside, "shares": True}[step]
    assert inside == set("abc" + "d" * sent_all)
    weights = [net[name].samples for name in inside]
    exact = np.average([net[name].trained[2] for name in inside], axis=0, weights=weights)
    assert np.abs(model(net["a"], 2) - exact).max() < 2e-6
    if returns:
        net["d"].start()
    net.finish()
    assert mixed_sites(net, net["a"], net["a"].study.last_round) == set("abc" + "d" * returns)
    assert len(net.model_ids()) == 1
    assert check_exposure(net) == net["a"].study.last_round


@pytest.mark.parametrize("second", STEPS)
@pytest.mark.parametrize("first", STEPS)
def test_seven_sites_get_past_two(first, second):
    net = secure(7, rounds=1, propose=False)
    for name, step in ("f", first), ("g", second):
        when_signing(net[name], step, 1, net[name].crash, reaching=2)
    net.propose()
    net.approve(*net.nodes)
    net.finish()
    assert mixed_sites(net, net["a"], 1) >= set("abcde")
    assert len(net.model_ids()) == check_exposure(net) == 1


@pytest.mark.parametrize("step", STEPS)
def test_three_sites_wait_for_the_third_and_say_so(step):
    net = secure(3)
    when_signing(net["c"], step, 2, net["c"].crash)
    net.until(lambda: not net["c"].site)
    net.wait(200)
    assert net.describe() == dict.fromkeys("ab", ("waiting", 2, ["c"]))
    net["c"].start()
    net.finish()
    assert all(mixed_sites(net, net["a"], number) == set("abc") for number in range(1, 5))
    assert check_exposure(net) == 4


def test_rounds_are_not_used_up_while_an_absent_site_could_make_the_sum_large_enough():
    net = secure(5)
    net.run(rounds=1)
    net["d"].improved = lambda number: False
    net["e"].crash()
    net.wait(200)
    assert net.describe() == dict.fromkeys("abcd", ("waiting", 2, ["e"]))
    net["e"].start()
    net.finish()
    assert mixed_sites(net, net["a"], 4) == set("abce")


def test_a_site_that_cannot_train_uses_up_no_rounds():
    net = secure(3)
    net.run(rounds=1)
    net["c"].broken = True
    net.wait(100)
    assert (net["a"].rounds.position.round, net["a"].rounds.waiting_for) == (2, [net["c"].id])
    net["c"].broken = False
    net.finish()
    assert check_exposure(net) == 4


def test_sites_that_sign_different_sets_void_the_round_and_release_nothing():
    net = secure(4, propose=False)
    net.propose()
    net.approve(*net.nodes)
    net.run(rounds=1)
    honest = net.send

    def send(sender, peer, message):
        """Site d's delta gets to site a alone, and so does the set that a then signs."""
        study = sender.study
        if net["b"].rounds.position.round == 2 and not study.tally(2).voided:
            own = study.rounds[2].get(net["d"].id)
            delta = own and getattr(message, "blob", None) == own.body.delta.id
            signed = any(isinstance(r.body, Survivors) for r in records_in(message))
            early = len(net["b"].study.tally(2).signers) < 2
            if (delta and net["a"] not in (sender, net.by_id[peer])) or (
                delta and sender is net["a"] and peer != net["d"].id
            ):
                return
            if signed and sender is net["a"] and early:
                return
        honest(sender, peer, message)

    net.send = send
    when_signing(net["a"], "survivors", 2, net["d"].crash)
    net.finish()
    tally = net["b"].study.tally(2)
    assert (len(tally.sets), tally.released) == (2, {})
    assert net["b"].outcomes[2] == dict.fromkeys("abcd", "void")
    assert net["b"].positions[3].base == net["b"].positions[2].base
    assert len(net.model_ids()) == 1
    assert check_exposure(net) == 3


def test_a_late_update_is_never_unmasked_even_after_the_last_round():
    net = secure(4, rounds=2)
    when_signing(net["d"], "update", 2, net["d"].crash)
    net.until(lambda: 3 in net["a"].positions)
    result = net["a"].rounds.position.base
    net["d"].start()
    net.finish()
    assert net["d"].id in net["a"].study.rounds[2]
    assert net.model_ids() == {result}
    assert check_exposure(net) == 2


def test_a_site_that_signs_every_set_gets_no_second_sum():
    net = secure(5)
    net.run(rounds=1)
    net.until(lambda: len(net["e"].study.rounds[2]) == 5)
    everyone = sorted(update.id for update in net["e"].study.rounds[2].values())
    for place, name in enumerate("abcd"):
        fewer = (*everyone[:place], *everyone[place + 1 :])
        net["e"].say(Survivors(study=net.study, round=2, updates=fewer), net[name])
    net["e"].say(Survivors(study=net.study, round=2, updates=everyone[:3]))
    net.finish()
    assert len(net["a"].study.tally(2).sets) >= 5
    assert len(net.model_ids()) == 1
    check_exposure(net)


def test_no_share_is_given_for_a_set_below_the_floor_whoever_signs_it():
    net = secure(7, rounds=3)
    net.run(rounds=1)
    net.decline("g")  # six would make do with five as well, and five with four
    net.decline("f")
    net.until(lambda: len(net["a"].study.rounds[2]) >= 4)
    four = sorted(update.id for update in net["a"].study.rounds[2].values())[:4]
    for name in "abcde":
        net[name].say(Survivors(study=net.study, round=2, updates=four))
    net.wait(100)
    assert net["a"].study.needed == 5
    assert len(net["a"].study.tally(2).sets[tuple(four)]) == 5
    assert check_exposure(net) >= 1


def test_leaving_ends_a_study_that_it_takes_below_the_floor():
    net = secure(4, rounds=20)
    net.run(rounds=1)
    net.decline("d")
    net.run(rounds=3)
    assert mixed_sites(net, net["a"], 3) == set("abc")
    net.decline("c")
    net.wait(60)
    assert net["a"].study.abandoned
    assert not net["a"].job
    check_exposure(net)


def test_neither_half_of_a_split_goes_on_and_a_majority_of_over_two_thirds_does():
    net = secure(5, rounds=12)
    net.run(rounds=1)
    with net.partition("abc", "de"):
        net.wait(120)
        assert {state for state, *_ in net.describe().values()} == {"waiting"}
        assert sorted(net.describe()["a"][2]) == ["d", "e"]
    with net.partition("abcd", "e"):
        net.run(rounds=6)
    net.finish()
    assert mixed_sites(net, net["e"], 12) == set("abcde")
    assert len(net.model_ids()) == 1
    check_exposure(net)


def test_a_chain_of_sites_will_do_and_so_will_a_hub_with_no_data():
    for hub in False, True:
        net = secure(5, rounds=3, propose=False)
        net["a"].samples *= not hub
        net.propose()
        net.approve(*net.nodes)
        net.cut(*"bcde") if hub else [
            net.cut(*pair) for pair in ("ac", "ad", "ae", "bd", "be", "ce")
        ]
        net.finish()
        assert mixed_sites(net, net["a"], 3) == set("abcde"[hub:])
        assert len(net.model_ids()) == 1
        assert check_exposure(net, 5 - hub) == 3


def test_a_time_limit_has_a_slow_site_send_what_it_has():
    net = secure(4, wait_minutes=0.2)
    net["d"].pace, began = 500, net.now
    net.finish()
    assert net.now - began < 120
    assert all(mixed_sites(net, net["a"], number) == set("abcd") for number in range(1, 5))


def test_a_time_limit_gets_past_a_site_that_is_there_and_offers_nothing():
    net = secure(4, wait_minutes=0.2)
    net["d"].make_offer = lambda job: None
    net.finish()
    assert mixed_sites(net, net["d"], 4) == set("abc")
    assert len(net.model_ids()) == 1


def test_patience_ends_the_training_and_keeps_the_best_round():
    net = secure(3, rounds=30, patience=2)
    for node in net:
        node.validate = lambda n: ValidationSummary(**VALIDATION | {"auc": 0.9 - abs(n - 3) / 100})
    net.finish()
    assert {node.rounds.position.best.round for node in net} == {3}
    assert max(net["a"].trained) == check_exposure(net) == 6
    assert len(net.model_ids()) == 1


def test_one_garbage_sum_costs_a_round_and_two_stop_the_study_until_the_site_leaves():
    net = secure(4, rounds=8)
    net.run(rounds=1)
    net["d"].tamper_masked = lambda blob: blob[8:] + blob[:8]
    net.until(lambda: all(node.rounds.state == "failed" for node in net))
    net.wait(60)
    assert {node.rounds.position.round for node in net} == {4}
    assert net.model_ids() == {net["a"].positions[2].base}
    assert "study leave" in net["a"].rounds.trouble
    net.decline("d")
    net.finish()
    assert mixed_sites(net, net["a"], 8) == set("abc")
    assert np.abs(model(net["a"], 8)).max() < 20


@pytest.mark.parametrize("sites", [3, 4])
def test_false_shares_are_passed_over_or_else_void_the_round(sites, monkeypatch):
    honest = Site._publish

    def publish(self, body, patients=0):
        if isinstance(body, Shares) and self.id == net["a"].id and body.round == 2:
            body = body.model_copy(update={"shares": dict.fromkeys(body.shares, "0" * 32)})
        honest(self, body, patients)

    monkeypatch.setattr(Site, "_publish", publish)
    net = secure(sites)
    net.finish()
    assert set(net["b"].outcomes[2].values()) == {"void" if sites == 3 else "mixed"}
    assert set(net["b"].outcomes[3].values()) == {"mixed"}
    assert len(net.model_ids()) == 1


def test_a_site_that_spoils_a_sum_cannot_have_it_tried_again_without_another():
    net = secure(5)
    net.run(rounds=1)
    net["e"].tamper_masked = lambda blob: blob[8:] + blob[:8]
    net.run(rounds=1)
    net["e"].tamper_masked = lambda blob: blob
    net["d"].crash()
    net.wait(100)
    without_d = sorted(update.id for update in net["e"].study.rounds[3].values())
    assert len(without_d) == 4
    net["e"].say(Survivors(study=net.study, round=3, updates=without_d))
    net.wait(100)
    assert not net["a"].study.tally(3).released
    assert net.describe()["a"] == ("waiting", 3, ["d"])
    net["d"].start()
    net.finish()
    assert net["a"].outcomes[4] == dict.fromkeys("abcde", "mixed")


def test_a_site_that_gave_shares_of_a_void_round_signs_no_retry_with_other_sites():
    """As if site d had voted both ways, and so knew the sum."""
    net = secure(4)
    net.run(rounds=1)
    a, b, c, d = net

    def void_it():
        for node in a, c, d:
            node.say(Void(study=net.study, round=2))
        net.later(2 * net.delay, a.crash)  # once its vote has arrived

    for node in a, c, d:
        node.rounds._voting._release = lambda chosen: None
    when_signing(b, "shares", 2, void_it)
    net.until(lambda: not a.site)
    net.wait(200)
    for node in c, d:
        del node.rounds._voting._release
    assert set(b.outcomes[2].values()) == {"void"}
    assert net.describe()["b"] == ("waiting", 3, ["a"])
    assert not b.study.tally(3).sets
    a.start()
    net.finish()
    assert b.outcomes[4] == dict.fromkeys("abcd", "mixed")


def test_an_unmasked_delta_is_not_served_even_to_a_peer_that_knows_its_hash():
    net = secure(3)
    net.until(lambda: net["a"].disk.unmasked)
    (blob,) = net["a"].disk.unmasked
    net["a"].disk.blobs[blob] = net["a"].disk.unmasked[blob]
    net["a"].receive(net["b"], messages.Want(study=net.study, blob=blob, offset=0))
    assert isinstance(net.traffic[-1][-1], messages.Lack)


def test_an_update_without_masks_is_refused():
    net = secure(3)
    net.run(rounds=1)
    plain = net["b"].study.rounds[1][net["b"].id].body
    net["b"].say(plain.model_copy(update={"round": 3, "masking": None}))
    net.wait(1)
    assert [each.reason for each in net["a"].complaints] == [
        "an update is not masked as the plan says"
    ]


@pytest.mark.parametrize(
    "privacy", [{"secure_aggregation": True}, {"level": "patient", "epsilon": 8}]
)
def test_a_restored_site_signs_nothing_until_a_peer_has_told_it_what_it_signed(privacy):
    net = secure(3, rounds=5, propose=False)
    net.settings = StudySettings(**net.settings.model_dump() | {"privacy": privacy})
    net.propose()
    net.approve(*net.nodes)
    net.run(rounds=1)
    c, backup = net["c"], net["c"].disk.backup()
    net.run(rounds=2)
    c.crash()
    c.disk, c.trained = backup, {}
    with net.partition("ab", "c"):
        c.start()
        stored = len(c.disk.records)
        net.wait(300)
        assert (c.rounds.state, c.trained, len(c.disk.records)) == ("waiting", {}, stored)
        assert sorted(net.describe()["c"][2]) == ["a", "b"]
    net.finish()
    own = [u.body.round for u in c.study.updates.values() if u.author == c.id]
    assert len(own) == len(set(own))

    for node in net:
        node.crash()
    c.start()
    assert c.rounds.state == "done"


def amend(net, names, position):
    changes = {"follows": net.study, "first_model": position.base, "first_round": position.round}
    sites = tuple(net[name].id for name in names)
    net["a"].handle(events.Decided(net.plan.model_copy(update=changes | {"sites": sites})))
    (successor,) = net["a"].site.ledger.studies.keys() - {net.study}
    return Approval(study=successor, samples=100, fingerprint=None)


def test_an_amendment_cannot_sum_a_round_again_without_a_site():
    net = secure(5, rounds=20)
    net.run(rounds=3)
    approval = amend(net, "abcd", net["a"].positions[3])
    with pytest.raises(InputError, match="would sum again"):
        net["a"].handle(events.Decided(approval, PATIENTS))


def test_a_study_stands_still_while_its_amendment_is_decided():
    net = secure(5, rounds=20)
    net.run(rounds=2)
    net.wait(0.5)
    approval = amend(net, "abcd", net["a"].rounds.position)
    net["a"].handle(events.Decided(approval, PATIENTS))
    net.wait(1)
    net.traffic.clear()
    net.wait(200)
    signed = [r for name, _, m in net.traffic if name != "e" and is_work(m) for r in records_in(m)]
    assert not [record for record in signed if isinstance(record.body, Update | Shares)]
    assert net.describe()["b"][0] == "waiting"
    for name in "bcd":
        net[name].handle(events.Decided(approval, PATIENTS))
