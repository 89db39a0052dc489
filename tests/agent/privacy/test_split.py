from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.ingest import ingest
from peerward_agent.progress import silent
from tests.agent.learning.studies import study
from tests.agent.privacy.private import private


def test_under_privacy_no_patients_side_depends_on_the_others(cases, tables, tmp_path):
    def sides(settings, ids):
        source = DataSource(path=tables[0], only=tuple(ids))
        ingest(source, settings, tmp_path, tmp_path / "cases", silent, workers=1)
        for remembered in tmp_path.glob("splits-*.json"):
            remembered.unlink()
        return {case.id: case.split for case in Cases.load(tmp_path / "cases")}

    def moved(settings):
        whole, some = (sides(settings, [case.id for case in cases[n:]]) for n in (0, 15))
        assert set(whole.values()) == {"train", "validation", "test"}
        return sum(whole[case] != side for case, side in some.items())

    assert moved(private()) == 0
    assert moved(study()) > 0
