import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peerward_protocol import events, messages
from peerward_protocol.errors import InputError, PeerError
from peerward_protocol.invitation import Invitation
from peerward_protocol.records import Admission, Approval, Card, Update, read_received, sign
from tests.protocol.simulator import Simulation


def test_a_joiner_reaches_every_roster_whoever_invited_it():
    net = Simulation(6, seed=3, propose=False)
    assert len({frozenset(node.site.ledger.roster.sites) for node in net}) == 1
    assert sorted(map(net["f"].site.ledger.roster.label, net.by_id)) == list("abcdef")


def test_an_invitation_is_for_one_site_and_for_a_while():
    net = Simulation(2, propose=False)
    invitation, late = net["a"].invite(), net["a"].invite(lifetime=5)
    first, second = net.add("first"), net.add("second")
    assert isinstance(first.join(invitation), messages.Welcome)
    net["a"].crash()
    net["a"].start()
    assert second.join(invitation) == messages.Refusal(reason="used")
    assert isinstance(first.join(invitation), messages.Welcome)
    net.wait(6)
    assert second.join(late) == messages.Refusal(reason="expired")
    assert second.id not in net["a"].site.ledger.roster.sites


def test_a_members_card_does_not_reopen_its_used_invitation():
    net = Simulation(2, propose=False)
    invitation, member, thief = net["a"].invite(), net.add("member"), net.add("thief")
    member.join(invitation)
    replay = invitation.apply(thief.identity, member.site.ledger.cards[member.id])
    net["a"].handle(events.Applied(invitation.keys.public, replay))
    assert net["a"].answers == []


def test_a_stranger_cannot_vouch_for_itself():
    net = Simulation(2, propose=False)
    stranger = net.add("stranger")
    bodies = Admission(site=stranger.id, invitation="0" * 64), stranger.card()
    raws = tuple(sign(stranger.identity, body).raw for body in bodies)
    net["a"].receive(net["b"], messages.Records(records=raws))
    assert net["a"].site.ledger.roster.peers == [net["b"].id]


def test_two_sites_of_one_name_are_told_apart():
    net = Simulation(3, propose=False)
    net["c"].handle(events.Decided(net["c"].card().model_copy(update={"name": "B", "serial": 1})))
    net.wait(1)
    roster = net["a"].site.ledger.roster
    with pytest.raises(InputError, match="No site is called"):
        roster.find("b")
    assert roster.find(f"b#{net['c'].id[:8]}") == net["c"].id


def test_a_record_with_any_byte_changed_is_refused():
    node = Simulation(2, propose=False)["a"]
    raw = sign(node.identity, node.card()).raw
    assert read_received(raw).body == node.card()
    for at in range(len(raw)):
        with pytest.raises(PeerError):
            read_received(raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :])


@pytest.mark.parametrize(
    "change",
    [{"name": "a\x1b[2J"}, {"addresses": ("a:1;b:2",)}, {"addresses": ("ipc:///tmp/x:1",)}],
)
def test_a_card_cannot_carry_terminal_codes_or_another_transport(change):
    node = Simulation(2, propose=False)["a"]
    with pytest.raises(PeerError):
        read_received(sign(node.identity, Card.model_construct(**dict(node.card()) | change)).raw)


def test_an_update_may_not_claim_more_samples_than_were_approved():
    net = Simulation(2)
    net.run(rounds=1)
    study = net["a"].site.ledger.studies[net.study]
    body = study.rounds[1][net["b"].id].body
    inflated = Update(**dict(body) | {"round": 5, "samples": body.samples + 1})
    records = messages.Records(records=(sign(net["b"].identity, inflated).raw,))
    net["a"].receive(net["b"], records)
    assert not study.rounds[5]
    assert "more samples" in net["a"].complaints[0].reason


def test_nothing_that_rests_on_too_few_patients_is_signed():
    net = Simulation(2, propose=False)
    net.propose()
    with pytest.raises(InputError, match="fewer than 10"):
        net["b"].handle(
            events.Decided(Approval(study=net.study, samples=500, fingerprint="0" * 64), patients=9)
        )
    assert not net["b"].site.ledger.studies[net.study].approved


def test_a_code_survives_mail_and_a_damaged_one_is_named():
    invitation = Simulation(2, propose=False)["a"].invite()
    code = invitation.code
    assert Invitation.from_code(f" {textwrap.fill(code.upper(), 40)}\r\n") == invitation
    for damaged in code[:-3], code[:50] + code[51:], "", "pw1", "héllo":
        with pytest.raises(InputError, match="not a whole invitation"):
            Invitation.from_code(damaged)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(at=st.integers(0, 200), junk=st.binary(max_size=8), cut=st.integers(0, 8))
def test_a_damaged_message_is_refused_or_is_a_message(at, junk, cut):
    data = messages.encode(messages.Chunk(study="a" * 64, blob="b" * 64, offset=7, data=b"weights"))
    try:
        message = messages.decode(data[:at] + junk + data[at + cut :])
    except PeerError:
        return
    assert messages.decode(messages.encode(message)) == message
