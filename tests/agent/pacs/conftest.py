import sys
from io import StringIO

import pytest

from peerward_agent.cli import main
from peerward_agent.imaging.pacs import session
from tests.agent.imaging.conftest import decoders, warm_decoders  # noqa: F401
from tests.agent.pacs import orthanc


@pytest.fixture(scope="module")
def loopback():
    if why := orthanc.obstacle():
        pytest.skip(why)
    with orthanc.private_loopback():
        yield


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(session, "_FIRST_WAIT", 0.02)


@pytest.fixture
def peerward(monkeypatch, capfd, warm_decoders):  # noqa: F811
    """A whole command in this process, which has loaded its libraries already."""

    def run(*words, status=0, typed=""):
        monkeypatch.setattr(sys, "argv", ["peerward", *map(str, words)])
        monkeypatch.setattr(sys, "stdin", StringIO(typed))
        monkeypatch.setattr(main.signal, "signal", lambda *_: None)
        with pytest.raises(SystemExit) as ended:
            main.main()
        printed = capfd.readouterr()
        assert ended.value.code == status, printed.err
        return printed

    return run
