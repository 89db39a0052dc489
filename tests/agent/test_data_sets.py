import pytest

from peerward_agent.data_sets import read_data_sets, write_data_sets


@pytest.mark.parametrize("old", ["/old/home/pacs/main.json", r"C:\old\home\pacs\main.json"])
def test_a_data_set_finds_its_pacs_after_the_home_has_moved(old, tmp_path):
    write_data_sets(tmp_path, {"archive": {"pacs": old}, "folder": {"pacs": None}})
    assert read_data_sets(tmp_path) == {
        "archive": {"pacs": str(tmp_path / "pacs" / "main.json")},
        "folder": {"pacs": None},
    }
