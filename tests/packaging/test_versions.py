"""Sites that speak different versions of the protocol say so, and say who must upgrade."""

import sys

from tests.in_process import at, command, json_at
from tests.sites import COMMAND, eventually

NEWER = [
    *(sys.executable, "-c"),
    "from peerward_protocol import messages; messages.VERSION += 1;"
    "from peerward_agent.cli.main import main; main()",
]


def test_another_version_is_named_on_a_link_and_at_joining(sites):
    north = sites.first("north")
    south = sites.joined(north, "south")
    north.stop()
    north.program = NEWER
    north.start()
    said = "it speaks version 2 of the protocol and this site version 1, so this site must upgrade"
    eventually(lambda: south.status()["peers"][0]["complaint"])
    assert f"north: {said}" in at(south, "status").stdout
    assert said in south.log.read_text()
    assert "so it must upgrade" in eventually(lambda: north.status()["peers"][0]["complaint"])

    west, code = sites.new("west"), json_at(north, "invite")["code"]
    assert said in at(west, "join", code, "--name", "west", "--no-listen", status=1).stderr

    north.stop()
    north.program = COMMAND
    north.start()
    eventually(lambda: south.status()["peers"][0]["complaint"] is None)
    assert "has joined" in at(west, "join", code).stdout, "the invitation was not used up"


def test_a_newer_kind_of_invitation_is_not_taken_for_a_broken_one():
    assert "newer Peerward" in command("join", "pw2abcdef", "--name", "x", status=2).stderr
