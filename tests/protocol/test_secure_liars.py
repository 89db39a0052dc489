"""Secure aggregation against a site that signs what no honest one would."""

import pytest

from peerward_protocol import events
from peerward_protocol.errors import InputError
from peerward_protocol.ledger import work
from peerward_protocol.records import Abstention, Approval, Decline, sign
from peerward_protocol.secure.retry import retry_of
from peerward_protocol.secure.rounds import BROKEN, TOO_FEW
from peerward_protocol.settings import StudySettings
from tests.protocol.simulator import PATIENTS, mixed_sites
from tests.protocol.test_secure_rounds import check_exposure, secure


def publish(node, body):
    """Past the node's own checks."""
    node.site._sync.publish(sign(node.identity, body))
    node.handle(events.Tick(node.net.now, node.net.now))


@pytest.mark.parametrize("copied", ["offer", "key", "dealing as a seed"])
def test_a_site_that_copies_from_another_gets_no_share_of_that_ones_mask_key(copied):
    net = secure(4, rounds=1, propose=False)
    net.propose()
    net.approve(*"abc")
    net.wait(5)
    a, _, _, d = net
    handle = d.handle

    def lie(event):
        theirs = d.study.tally(1).offers.get(a.id)
        if isinstance(event, events.Offered | events.Masked) and not theirs:
            d.later(0.05, lambda: lie(event))
        elif isinstance(event, events.Offered) and copied != "dealing as a seed":
            with_key = event.offer.model_copy(update={"key": theirs.body.key})
            handle(events.Offered(net.study, theirs.body if copied == "offer" else with_key))
        elif isinstance(event, events.Masked) and copied == "dealing as a seed":
            how = event.masking.model_copy(update={"dealing": theirs.body.dealing})
            handle(events.Masked(net.study, event.order, event.delta, how))
        elif isinstance(event, events.Masked):
            d.later(10, lambda: publish(d, Abstention(study=net.study, round=1)))
        else:
            handle(event)

    d.handle = lie
    key = d.study.approved[a.id].key
    publish(d, Approval(study=net.study, samples=d.samples, fingerprint=None, key=key))
    net.until(lambda: 2 in a.positions)
    net.wait(1)
    tally, chosen = a.study.tally(1), a.study.certified(1)
    (own,) = (secret for secret, (origin, _) in chosen.secrets.items() if origin.dealer == d.id)
    assert all(tally.released[net[name].id] for name in "abc")
    assert not [name for name in "abc" if own in tally.released[net[name].id]]
    assert a.outcomes[1]["a"] == "void"


def spoil(blob):
    return blob[8:] + blob[:8]


def released_after(node, number):
    return [n for n, tally in node.study.tallies.items() if n > number and tally.released]


@pytest.mark.parametrize("first", ["no samples", "a decline"])
def test_a_second_approval_changes_no_past_round_and_frees_no_site(first):
    net = secure(6, rounds=6, propose=False)
    a, d, e, f = (net[name] for name in "adef")
    f.samples = 0
    net.propose()
    net.approve(*"abcde")
    net.approve("f") if first == "no samples" else net.decline("f")
    net.until(lambda: 2 in a.positions)
    d.crash()
    e.tamper_masked = spoil
    net.until(lambda: e.study.certified(2))
    e.tamper_masked = lambda blob: blob
    net.until(lambda: all(3 in net[name].positions for name in "abce"))
    before = [(a.study.certified(n), a.study.is_void(n)) for n in (1, 2)]
    assert (a.study.needed, before[1][1]) == (4, True)

    f.samples, f.improved = 5, lambda number: False
    net.approve("f")
    d.start()
    net.wait(120)
    assert a.study.needed == 5
    assert [(a.study.certified(n), a.study.is_void(n)) for n in (1, 2)] == before
    assert (a.rounds.trouble, released_after(a, 2)) == (TOO_FEW, [])


def test_a_site_is_bound_by_its_own_record_alone():
    net = secure(4, rounds=1)
    net.finish()
    a = net["a"]
    a.study.tally(1).sets.clear()
    retry = retry_of(a.study, a.id, 2, net.plan.first_model)
    assert a.id in retry.bound
    assert retry.sites == set(net.by_id)


def test_a_few_sites_cannot_lower_a_rounds_threshold():
    net = secure(7, rounds=1)
    net.until(lambda: len(net["a"].study.tally(1).offers) == 7)
    for node in list(net)[4:]:
        offer = net["a"].study.tally(1).offers[node.id].body
        low = offer.footing.model_copy(update={"threshold": 3})
        node.say(offer.model_copy(update={"footing": low}), net["a"])
    net.until(lambda: len(net["a"].study.tally(1).thresholds[3]) == 3)
    assert net["a"].study.needed_in(1) == 5


def test_a_site_that_spoils_a_sum_and_leaves_gets_no_sum_with_a_newcomer():
    net = secure(5, rounds=6)
    net.run(rounds=1)
    net["d"].crash()
    net["e"].tamper_masked = spoil
    net.until(lambda: net["a"].study.is_void(2))
    net.decline("e")
    net["d"].start()
    net.wait(120)
    assert net.describe() == dict.fromkeys("abcd", ("failed", 3, []))
    assert {net[name].rounds.trouble for name in "abcd"} == {TOO_FEW}
    assert not released_after(net["a"], 2)
    assert check_exposure(net) == 2


def test_a_study_goes_on_once_a_site_that_spoilt_sums_by_its_offers_has_left():
    net = secure(4, rounds=5)
    d, handle = net["d"], net["d"].handle

    def lie(event):
        if isinstance(event, events.Offered):
            wrong = event.offer.model_copy(update={"key": d.identity.curve.public})
            event = events.Offered(net.study, wrong)
        handle(event)

    d.handle, d.improved = lie, lambda number: False
    net.until(lambda: all(net[name].rounds.trouble == BROKEN for name in "abc"), every=1)
    net.decline("d")
    net.finish()
    assert mixed_sites(net, net["a"], 5) == set("abc")


def amendment(net, follows, base, number, **changes):
    """Site b's approval of what site a proposes, without site e."""
    changes |= {"follows": follows, "first_model": base, "first_round": number}
    changes |= {"sites": net.plan.sites[:4], "nonce": net.random.randbytes(32).hex()}
    study = net["a"].say(net.plan.model_copy(update=changes), net["b"]).id
    net.until(lambda: study in net["b"].site.ledger.studies)
    return events.Decided(Approval(study=study, samples=100, fingerprint=None), PATIENTS)


@pytest.mark.parametrize("between", [0, 1, 2])
def test_an_amendment_cannot_name_a_summed_base_with_a_later_round(between):
    net = secure(5, rounds=20)
    b, follows = net["b"], net.study
    net.until(lambda: 3 in b.positions)
    for _ in range(between):
        approval = amendment(net, follows, b.positions[3].base, 3)
        b.handle(approval)
        follows = approval.body.study
    with pytest.raises(InputError, match=r"round 2 .* would sum again"):
        b.handle(amendment(net, follows, b.positions[2].base, 9))


def test_an_amendment_cannot_take_the_masks_off():
    net = secure(5)
    net.wait(0.5)
    settings = StudySettings(**net.settings.model_dump() | {"privacy": {}})
    with pytest.raises(InputError, match="on or off"):
        net["b"].handle(amendment(net, net.study, net.plan.first_model, 1, settings=settings))


def test_a_site_takes_part_in_one_amendment_of_a_study_at_a_time():
    net = secure(5, rounds=20)
    b = net["b"]
    net.until(lambda: 2 in b.positions)
    one, other = (amendment(net, net.study, b.positions[2].base, 2) for _ in range(2))
    b.handle(one)
    with pytest.raises(InputError, match="would run beside it"):
        b.handle(other)
    b.handle(events.Decided(Decline(study=one.body.study)))
    b.handle(other)


@pytest.mark.parametrize(
    "privacy", [{"secure_aggregation": True}, {"level": "patient", "epsilon": 8}]
)
def test_a_peer_that_fills_each_sites_quota_differently_holds_up_no_restart(privacy):
    net = secure(5, rounds=5, propose=False)
    net.settings = StudySettings(**net.settings.model_dump() | {"privacy": privacy})
    net.propose()
    net.approve(*net.nodes)
    net.run(rounds=2)
    a, e = net["a"], net["e"]
    update = e.study.rounds[1][e.id].body
    for place, name in enumerate("abcd"):
        for serial in range(16):
            e.say(update.model_copy(update={"seconds": 100.0 * place + serial}), net[name])
    net.wait(0.2)
    net.decline("e")
    a.crash()
    a.start()
    net.until(lambda: a.site.has_recalled(a.study), limit=30)
    net.finish()
    net.until(lambda: a.site.settled(net.study), limit=30)


def test_recall_rests_on_a_sites_own_records_whatever_else_differs():
    net = secure(4, rounds=6)
    net.run(rounds=1)
    a, backup = net["a"], net["a"].disk.backup()
    net.run(rounds=2)
    net.wait(0.2)
    a.crash()
    signed = {raw for raw in a.disk.records if raw[:32].hex() == a.id}
    assert signed - set(backup.records)
    a.disk = backup
    a.start()
    a.site.ledger.digests[work(net.study)] ^= 1
    net.until(lambda: a.site.has_recalled(a.study), limit=30)
    assert signed <= set(a.disk.records)
