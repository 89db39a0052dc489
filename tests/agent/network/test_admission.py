"""Who gets an answer from a real daemon, and who gets nothing."""

import secrets
import stat
import time

import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from peerward_agent.control import rendezvous, requests
from peerward_agent.control.client import configure_client
from peerward_agent.store.database import Database
from peerward_protocol import messages
from peerward_protocol.identity import Identity
from peerward_protocol.invitation import Invitation
from peerward_protocol.records import Card, sign
from tests.sites import eventually

ASK_FOR_ROSTER = messages.encode(messages.Summary(scope="roster", buckets=()))


def knock(address, server, keys, *payloads):
    """Whether the handshake succeeded, and the messages that came back."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger = 0
        if keys:
            configure_client(socket, keys, server)
        with socket.get_monitor_socket(
            zmq.EVENT_HANDSHAKE_SUCCEEDED | zmq.EVENT_DISCONNECTED
        ) as monitor:
            socket.connect(f"tcp://{address}")
            assert monitor.poll(10_000)
            admitted = recv_monitor_message(monitor)["event"] == zmq.EVENT_HANDSHAKE_SUCCEEDED
            socket.disable_monitor()
        for payload in payloads:
            try:
                socket.send(payload, zmq.DONTWAIT)
            except zmq.Again:
                break
        answers = []
        while socket.poll(700):
            answers.append(socket.recv())
        return admitted, [messages.decode(answer) for answer in answers if answer]


def stranger():
    identity = Identity(secrets.token_bytes(32))
    card = Card(name="stranger", curve=identity.curve.public, addresses=(), serial=0)
    return identity, sign(identity, card)


@pytest.fixture
def host(quick):
    return quick.first("host")


def test_a_key_that_is_not_on_the_roster_gets_nothing(quick, host):
    guest = quick.joined(host, "guest", "--no-listen")
    guest.stop()
    door = Invitation.from_code(host.json("invite")["code"])
    address = door.addresses[0]
    database = Database(guest.home / "site.db")
    database.close()

    admitted, answers = knock(address, door.curve, Identity(database.secret).curve, ASK_FOR_ROSTER)
    assert admitted
    assert any(isinstance(answer, messages.Records) for answer in answers)
    assert knock(address, door.curve, stranger()[0].curve, ASK_FOR_ROSTER) == (False, [])
    assert knock(address, door.curve, None, ASK_FOR_ROSTER) == (False, [])
    # An open invitation is good for joining, and for nothing else.
    assert knock(address, door.curve, door.keys, ASK_FOR_ROSTER, b"\x01junk") == (True, [])


def test_a_used_invitation_gets_nothing_but_its_user_may_repeat_it(quick, host):
    code = host.json("invite")["code"]
    first, second = quick.new("first"), quick.new("second")
    for _ in range(2):
        first("join", code, "--name", "first", "--no-listen")
    refused = second("join", code, "--name", "second", "--no-listen", status=2)
    assert "Another site has used" in refused.stderr
    assert second.json("status")["peers"] == []

    used = Invitation.from_code(code)
    join = messages.encode(used.apply(*stranger()))
    _, answers = knock(used.addresses[0], used.curve, used.keys, join, ASK_FOR_ROSTER)
    assert answers == [messages.Refusal(reason="used")]
    assert [peer["name"] for peer in host.status()["peers"]] == ["first"]


def test_an_expired_invitation_gets_nothing(quick, host):
    code = host.json("invite", "--hours", "0.0003")["code"]
    expired = Invitation.from_code(code)
    eventually(lambda: time.time() > expired.expires + 1)
    refused = quick.new("late")("join", code, "--name", "late", "--no-listen", status=2)
    assert "expired" in refused.stderr
    join = messages.encode(expired.apply(*stranger()))
    assert knock(expired.addresses[0], expired.curve, expired.keys, join) == (False, [])
    assert host.status()["peers"] == []


def test_a_taken_name_does_not_use_the_invitation_up(quick, host):
    code, guest = host.json("invite")["code"], quick.new("guest")
    assert "--name" in guest("join", code, "--name", "HOST", "--no-listen", status=2).stderr
    assert guest.json("join", code, "--name", "guest") == {"name": "guest", "peers": ["host"]}


def test_an_invitation_made_before_the_daemon_started_works(quick):
    host = quick.new("host")
    host("init", "--name", "host", "--listen", "127.0.0.1:0")
    code = host.json("invite")["code"]
    host.start()
    assert quick.new("guest").json("join", code, "--name", "guest", "--no-listen")["peers"]


def test_only_the_owner_can_control_the_daemon(host):
    doorway = rendezvous.find(host.home)
    request = requests.Envelope(request=requests.Status()).model_dump_json().encode()
    address = f"127.0.0.1:{doorway.port}"
    assert knock(address, doorway.server, stranger()[0].curve, request) == (False, [])
    for path in host.home, host.home / "control.json", host.home / "site.db":
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
