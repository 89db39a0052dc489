import time

import pytest
from zeroconf import ServiceBrowser, Zeroconf

from peerward_agent.network.discovery import SERVICE
from peerward_agent.network.interfaces import free_addresses
from tests.sites import eventually


@pytest.fixture
def moved(quick):
    """Two sites of one roster that have both moved: neither has a working address of the other."""
    north = quick.first("north-hospital")
    south = quick.joined(north, "south-hospital")
    eventually(north.online)
    old = {north.status()["listen"], south.status()["listen"]}
    north.stop(), south.stop()
    new = (address for address in free_addresses("127.0.0.1") if address not in old)
    north.start("--listen", next(new))
    south.start("--listen", next(new))
    time.sleep(2)
    assert not north.online()
    return north, south


def test_two_agents_with_no_addresses_find_each_other_by_zeroconf(moved):
    north, south = moved
    for site in moved:
        site.stop()
        site.start(discovery=True)
    eventually(lambda: north.online() == {south.name} and south.online() == {north.name}, 30)

    names = set()
    with Zeroconf(interfaces=["127.0.0.1"]) as zeroconf:
        ServiceBrowser(zeroconf, SERVICE, [lambda name, **_: names.add(name)])
        eventually(lambda: len(names) >= 2, 30)
        announced = [zeroconf.get_service_info(SERVICE, name) for name in list(names)]
    assert all("hospital" not in repr(info) and not info.properties for info in announced)


def test_a_static_address_brings_two_sites_together(moved):
    north, south = moved
    north("peers", "add-address", "South-Hospital", south.status()["listen"])
    eventually(lambda: south.online() == {north.name}, 30)
    eventually(lambda: south.json("peers", "list")[0]["addresses"] == [north.status()["listen"]])
