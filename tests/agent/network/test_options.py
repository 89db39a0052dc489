import pytest

from peerward_agent.cli.reach import reach_changes
from peerward_protocol.errors import InputError


def test_proxy_and_bandwidth_are_remembered_until_they_are_cleared(quick):
    site = quick.new("north")
    assert "Mbit/s" in site("init", "--name", "north", "--bandwidth", "fast", status=2).stderr
    assert not site.home.exists()
    site(
        "init", "--name", "north", "--no-listen", "--proxy", "127.0.0.1:1080", "--bandwidth", "2.5"
    )
    site.start()
    report = site.json("doctor")
    assert (report["proxy"], report["bandwidth"]) == ("127.0.0.1:1080", 2.5)
    site.stop()
    site.start("--bandwidth", "none")
    report = site.json("doctor")
    assert (report["proxy"], report["bandwidth"]) == ("127.0.0.1:1080", None)


@pytest.mark.parametrize("bandwidth", ["0", "-3", "nan", "inf", "20M", ""])
def test_a_bad_bandwidth_is_refused(bandwidth):
    with pytest.raises(InputError, match="Mbit/s above 0"):
        reach_changes(None, False, None, None, bandwidth)


@pytest.mark.parametrize(
    "proxy", ["proxy", "proxy:0", "http://proxy:3128", "me:secret@proxy:1", ""]
)
def test_a_bad_proxy_is_refused_and_a_password_is_not_repeated(proxy):
    with pytest.raises(InputError) as refusal:
        reach_changes(None, False, None, proxy, None)
    assert "secret" not in str(refusal.value)
