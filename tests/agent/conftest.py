import pytest

from tests.quick_sites import QuickSites


@pytest.fixture
def quick(tmp_path):
    with QuickSites(tmp_path) as made:
        yield made


@pytest.fixture
def hurried(tmp_path):
    with QuickSites(tmp_path, hurried=True) as made:
        yield made
