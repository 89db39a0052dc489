import pytest

from tests.namespaces import Network, obstacle


@pytest.fixture
def network(tmp_path):
    if reason := obstacle():
        pytest.skip(reason)
    with Network(tmp_path) as made:
        yield made
