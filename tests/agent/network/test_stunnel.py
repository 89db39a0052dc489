"""The manual's recipe, with the files in packaging/, at a site that is open on port 443 alone."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.sites import eventually

ROOT = Path(__file__).parents[3]


def make_certificate(folder):
    """With the manual's own command."""
    manual = (ROOT / "docs" / "network.md").read_text().replace("\\\n", "")
    (command,) = (line for line in manual.splitlines() if line.startswith("openssl req"))
    folder.mkdir()
    words = shlex.split(command.replace("/etc/stunnel", str(folder)))
    subprocess.run(words, check=True, capture_output=True)
    return folder / "peerward.crt"


def start_stunnel(network, host, side, port, changes):
    text = (ROOT / "packaging" / f"stunnel-{side}.conf").read_text()
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, str(new))
    (path := network.folder / f"{port}.conf").write_text(text)
    network.start(host.namespace, "stunnel", path)
    eventually(lambda: f":{port} " in host.namespace.run("ss --listening --tcp --numeric"), 30)


@pytest.mark.skipif(not all(map(shutil.which, ["stunnel", "openssl"])), reason="needs stunnel")
def test_a_site_joins_and_stays_linked_through_tls_and_only_to_the_right_certificate(network):
    north, south = network.new("north"), network.new("south")
    north.drop("tcp dport != 443")
    network.federate(north)
    right, wrong = (make_certificate(network.folder / name) for name in ("right", "wrong"))
    start_stunnel(network, north, "server", 443, {"/etc/stunnel": right.parent})
    for port, trusted, name in (
        (24443, right, "north"),
        (24444, wrong, "north"),
        (24445, right, "x"),
    ):
        changes = {
            "/etc/stunnel/north.crt": trusted,
            "north.example.org:443": f"{north.ip}:443",
            "checkHost = north": f"checkHost = {name}",
            "24443": port,
        }
        start_stunnel(network, south, "client", port, changes)

    code = north.json("invite")["code"]
    south("join", code, "--name", "south", "--no-listen", "--via", "127.0.0.1:24443")
    south.start()
    eventually(lambda: (north.online(), south.online()) == ({"south"}, {"north"}), 30)

    for port in 24444, 24445:
        south("peers", "add-address", "north", f"127.0.0.1:{port}")
    (peer,) = south.json("doctor")["peers"]
    assert {each["address"]: each["outcome"] for each in peer["addresses"]} == {
        "127.0.0.1:24443": "reached",
        "127.0.0.1:24444": "closed",
        "127.0.0.1:24445": "closed",
        f"{north.ip}:24100": "timed-out",
    }
    advice = peer["addresses"][-1]["advice"]
    assert f"({south.ip}) to {north.ip} port 24100: outgoing here, incoming at north" in advice
