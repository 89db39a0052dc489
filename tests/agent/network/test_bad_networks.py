"""The quicker scenarios. `python -m tests.benchmarks.networks` runs them all."""

import pytest

from tests import network_scenarios
from tests.sites import eventually


@pytest.mark.parametrize("scenario", [network_scenarios.chain, network_scenarios.long_distance])
def test_a_study_ends_with_one_model(scenario, network, tables):
    assert scenario(network, tables)["seconds a round"] > 0


def test_zeroconf_finds_two_running_sites_that_both_get_new_addresses(network):
    north, south = hosts = [network.new(name) for name in ("north", "south")]
    network.federate(*hosts, discovery=True)
    eventually(lambda: north.online() and south.online())
    north.move_to("10.77.0.101")
    south.move_to("10.77.0.102")
    eventually(lambda: south.status()["peers"][0]["addresses"] == ["10.77.0.101:24100"], 60)
    assert (north.online(), south.online()) == ({"south"}, {"north"})
