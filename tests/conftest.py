import os

import pytest

from tests.sites import Sites

# Tests run many small processes at once, whose idle threads would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def _no_real_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PEERWARD_HOME", str(tmp_path_factory.mktemp("home") / "default"))


@pytest.fixture
def sites(tmp_path):
    with Sites(tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def tables(tmp_path_factory):
    """Three small sites and a test set, of generated images."""
    from peerward_agent.imaging.synthetic import CLASSES, write_site

    folder = tmp_path_factory.mktemp("images")
    counts = [(30, 10, 8), (10, 20, 6), (6, 6, 12), (10, 10, 10)]
    return [
        write_site(folder / str(n), dict(zip(CLASSES, c, strict=True)), n, n, file_format="png")
        for n, c in enumerate(counts)
    ]
