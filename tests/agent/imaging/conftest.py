import pytest

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.decoding.decoders import Decoders
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.ingest import ingest
from peerward_agent.progress import silent
from tests.agent.imaging.exports import study


@pytest.fixture(scope="session")
def decoders():
    with Decoders(1) as running:
        yield running


@pytest.fixture
def warm_decoders(decoders, monkeypatch):
    """A real decoder that outlives the test: starting one for each would triple the run time."""
    monkeypatch.setattr(Decoders, "__enter__", lambda self: decoders)


@pytest.fixture
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def take(cache, warm_decoders):
    """Ingest, and give back the findings and the cases."""

    def run(path, settings=study(), **source):  # noqa: B008
        out = cache / "taken.cases"
        findings = ingest(DataSource(path=path, **source), settings, cache, out, silent)
        return findings, Cases.load(out)

    return run
