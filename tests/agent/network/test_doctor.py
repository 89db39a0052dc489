import asyncio
import json
import shutil
import socket
from types import SimpleNamespace

import pytest

from peerward_agent.cli.asking import ask
from peerward_agent.control import requests
from peerward_agent.network import probe
from peerward_agent.network.advice import explain
from peerward_agent.network.interfaces import free_addresses
from peerward_agent.network.sockets import Sockets
from peerward_protocol import messages
from peerward_protocol.addresses import split_address
from peerward_protocol.identity import CurveKeys
from tests.sites import eventually


def examine(site, status=0):
    report = json.loads(site("doctor", "--json", status=status).stdout)
    return {peer["name"]: peer for peer in report["peers"]}


def states(site, status=0):
    return {name: peer["state"] for name, peer in examine(site, status).items()}


def outcomes(peer):
    return [address["outcome"] for address in peer["addresses"]]


def test_doctor_follows_three_sites_as_they_stop_and_part(hurried, monkeypatch):
    hub = hurried.first("hub")
    east = hurried.joined(hub, "[bold]east{0}", "--no-listen")
    west = hurried.joined(hub, "west", "--no-listen")
    eventually(lambda: len(hub.online()) == len(east.status()["peers"]) == 2)
    assert states(east) == {"hub": "direct", "west": "relayed"}

    west.stop()
    assert states(west) == {"hub": "direct", east.name: "relayed"}, "with no daemon"
    eventually(lambda: hub.online() == {east.name})
    text = " ".join(hub("doctor", status=1).stdout.split())
    port = split_address(hub.status()["listen"])[1]
    assert "[bold]east{0}: Reached: it connects to this site" in text
    assert f"from west to 127.0.0.1 port {port}: outgoing at west, incoming here" in text
    assert "which no other machine can reach" in text

    with monkeypatch.context() as patch:
        patch.setattr(messages, "VERSION", messages.VERSION + 1)
        found = {peer["name"]: peer for peer in ask(west.home, requests.Doctor())["peers"]}
    assert found["hub"]["state"] == "other-version"

    hub("peers", "remove", "west", "--yes")
    assert outcomes(examine(west, 1)["hub"]) == ["not-let-in"]

    hub.stop()
    found = examine(west, 1)
    assert (found["hub"]["state"], outcomes(found["hub"])) == ("unreachable", ["refused"])
    assert found[east.name]["state"] == "both-dial-out"


def test_doctor_warns_of_a_taken_port_and_a_full_disk(sites, monkeypatch):
    site, listen = sites.new("north"), next(free_addresses("127.0.0.1"))
    site("init", "--name", "north", "--listen", listen)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3e8))
    with socket.create_server(split_address(listen)):
        warnings = " ".join(ask(site.home, requests.Doctor())["warnings"])
    for words in "is not running", "another program has that port", "0.3 GB free":
        assert words in warnings


def test_doctor_tells_a_missing_route_and_a_lost_address(network):
    north, south = network.new("north"), network.new("south")
    network.federate(north)
    south("join", north.json("invite")["code"], "--name", "south", "--listen", f"{south.ip}:24100")
    south.namespace.run("ip address flush dev eth0")
    report = json.loads(south("doctor", "--json", status=1).stdout)
    assert outcomes(report["peers"][0]) == ["no-route"]
    assert "does not have that address" in " ".join(report["warnings"])


@pytest.mark.parametrize(
    ("answers", "as_proxy", "outcome"),
    [
        ([b"SSH-2.0-OpenSSH\r\n"], False, "other-service"),
        ([], False, "silent"),
        ([b"HTTP/1.1 400 Bad Request\r\n"], True, "not-a-proxy"),
        ([b"\x05\x00", b"\x05\x02\x00\x01" + bytes(6)], True, "proxy-forbids"),
    ],
)
def test_a_probe_names_what_answers_in_place_of_a_site(answers, as_proxy, outcome, monkeypatch):
    async def serve(reader, writer):
        writer.writelines(answers)
        await reader.read()
        writer.close()

    async def main():
        sockets, keys = Sockets(), CurveKeys.derive(bytes(32), "link")
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
            proxy = address if as_proxy else None
            found = await probe.probe(sockets, address, proxy, keys, keys.public)
        sockets.close()
        return found

    monkeypatch.setattr(probe, "PATIENCE", 1.0)
    found = asyncio.run(main())
    assert found.outcome == outcome
    assert f"127.0.0.1 port {split_address(found.address)[1]}" in explain(found, "north")
