import pytest

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.ingest import ingest
from peerward_agent.progress import silent
from tests.agent.learning.studies import study


@pytest.fixture(scope="session")
def cases_file(tables, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    ingest(DataSource(path=tables[0]), study(), folder, folder / "cases", silent, workers=1)
    return folder / "cases"


@pytest.fixture
def cases(cases_file):
    """With no features left by another test."""
    for path in cases_file.parent.glob("*/features-*"):
        path.unlink()
    return Cases.load(cases_file)
