import json
import os

from peerward_agent.network.interfaces import free_addresses
from peerward_agent.network.proxy import PASSWORD, USER
from peerward_protocol.addresses import split_address
from tests.agent.network.proxies import microsocks
from tests.sites import Wiretap, eventually


def outcome(site, **environment):
    done = site("doctor", "--json", status=1, env=os.environ | environment)
    return json.loads(done.stdout)["peers"][0]["addresses"][0]["outcome"]


def test_a_site_with_a_proxy_joins_and_links_through_it_and_never_without(
    quick, tmp_path, monkeypatch
):
    monkeypatch.setenv(USER, "radiology")
    monkeypatch.setenv(PASSWORD, "open sesame")
    _, port = split_address(listen := next(free_addresses("127.0.0.1")))
    north = quick.first("north", "--listen", listen, "--advertise", f"localhost:{port}")
    with microsocks(tmp_path, "-u", "radiology", "-P", "open sesame") as proxy:
        tap = Wiretap(proxy)
        south = quick.joined(north, "south", "--no-listen", "--proxy", tap.address)
        eventually(lambda: south.online() and north.online(), 30)
        requests = [stream for stream in tap.captured if b"open sesame" in stream]
        assert len(requests) >= 2, "one to join, one to link"
        assert all(b"\x03\x09localhost" in stream for stream in requests), "the proxy resolves it"
        assert south.json("doctor")["peers"][0]["state"] == "direct"
        north.stop()
        assert outcome(south) == "proxy-cannot-reach"
        north.start()
        eventually(north.online, 30)
        south.stop()
        assert outcome(south, **{PASSWORD: "wrong"}) == "proxy-login"
        assert outcome(south, **{USER: ""}) == "proxy-login"
        tap.close()

    south.start("--proxy", proxy)
    assert outcome(south) == "proxy-down"
    assert not south.online(), "north is within reach, but not through the proxy"
    assert "sesame" not in south.log.read_text()
    south.stop()
    assert south.process.returncode == 0, "libzmq's own SOCKS client would have aborted"
    south.start("--proxy", "none")
    eventually(south.online, 30)
