import pytest

from tests.agent.imaging.conftest import decoders, warm_decoders  # noqa: F401
from tests.agent.pacs import orthanc


@pytest.fixture(scope="module")
def loopback():
    if why := orthanc.obstacle():
        pytest.skip(why)
    with orthanc.private_loopback():
        yield
