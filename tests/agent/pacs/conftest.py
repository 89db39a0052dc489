from io import StringIO

import pytest

from peerward_agent.imaging.pacs import session
from tests.agent.imaging.conftest import decoders, warm_decoders  # noqa: F401
from tests.agent.pacs import orthanc
from tests.in_process import exit_status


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
def peerward(capfd, warm_decoders):  # noqa: F811
    """A whole command, with all that it and its child processes print."""

    def run(*words, status=0, typed=""):
        ended, printed = exit_status(*words, stdin=StringIO(typed)), capfd.readouterr()
        assert ended == status, printed.err
        return printed

    return run
