"""The quicker scenarios. `python -m tests.benchmarks.networks` runs them all."""

from tests import network_scenarios
from tests.sites import eventually


def test_a_chain_of_four_with_wrong_clocks_agrees_in_every_round(network, tables):
    assert network_scenarios.chain(network, tables)["seconds a round"] > 0


def test_zeroconf_finds_two_running_sites_that_both_get_new_addresses(network):
    north, south = hosts = [network.new(name) for name in ("north", "south")]
    network.federate(*hosts, discovery=True)
    eventually(lambda: north.online() and south.online())
    north.move_to("10.77.0.101")
    south.move_to("10.77.0.102")
    eventually(lambda: south.status()["peers"][0]["addresses"] == ["10.77.0.101:24100"], 60)
    assert (north.online(), south.online()) == ({"south"}, {"north"})
