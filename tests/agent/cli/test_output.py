from peerward_agent.cli.output import progress_bars
from peerward_agent.cli.study_text import print_studies


def test_a_bar_gives_a_count_only_where_it_knows_the_total(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with progress_bars() as progress:
        progress("Checking the model", 0, 0)
        progress("Reading", 1200, 5000)
    lines = capsys.readouterr().err.splitlines()
    assert any("1,200 of 5,000" in line for line in lines)
    unknown = [line.partition("Checking the model")[2] for line in lines if "Checking" in line]
    assert unknown
    assert not any(" of " in line or "/" in line for line in unknown)


def test_status_says_how_far_a_long_round_has_come(capsys):
    study = {
        "name": "chest",
        "id": "0" * 64,
        "state": "running",
        "round": 1,
        "rounds": 30,
        "model_id": None,
        "waiting_for": [],
        "detail": None,
        "participation": [],
        "privacy": {"summary": "", "spent": None, "epsilon": None},
        "activity": {"step": "Computing features", "done": 1200, "total": 5000},
    }
    print_studies([study])
    assert "chest: Computing features, 1,200 of 5,000." in capsys.readouterr().out
