"""A study of more rounds than a command or a peer looks at in one go."""

import re
from contextlib import closing

import pytest

from peerward_agent.cli.asking import ask
from peerward_agent.control import requests
from peerward_agent.daemon import handlers
from peerward_agent.store.home import Home
from tests.benchmarks.long_study import LongStudy, records_at
from tests.quick_sites import QuickSites
from tests.sites import eventually

ROUNDS = 100


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    with QuickSites(tmp_path_factory.mktemp("long")) as sites:
        here, away = sites.new("here"), sites.new("away")
        yield here, away, LongStudy(here, away, sites=3, rounds=ROUNDS)


@pytest.mark.parametrize(
    "asked",
    [
        requests.Status(),
        requests.Show(study="long", last=7),
        requests.ShowPrivacy(),
        requests.VerifyAudit(),
    ],
    ids=lambda asked: asked.kind,
)
def test_leaving_old_records_unread_changes_no_answer(made, asked, monkeypatch):
    home = made[0].home
    with closing(Home(home).db) as db:
        assert len(db.records(handlers.rounds_needed(asked))) < len(db.records()) / 2
    quick = ask(home, asked)
    monkeypatch.setattr(handlers, "rounds_needed", lambda _: None)
    assert quick == ask(home, asked)


def test_study_show_gives_the_last_rounds_unless_asked_for_all(made):
    def rounds_shown(*words):
        text = made[0]("study", "show", "long", *words).stdout
        return [*map(int, re.findall(r"(?m)^(\d+) .* Hospital 2 \d", text))]

    assert rounds_shown() == [*range(81, 101)]
    assert rounds_shown("--all") == [*range(1, 101)]
    assert len(made[0].json("study", "show", "long")["history"]) == ROUNDS


def test_pages_of_the_audit_trail_add_up_to_all_of_it(made):
    def page(**bounds):
        return ask(made[0].home, requests.ShowAudit(**bounds))

    whole, newest = page(), page(last=50)
    assert [entry["number"] for entry in whole] == [*range(1, len(whole) + 1)]
    assert page(before=newest[0]["number"]) + newest == whole
    assert page(after=len(whole) - 2) == whole[-2:]
    assert page(study="long", last=2, before=len(whole)) == whole[-3:-1]


def test_a_round_that_is_mixed_again_is_counted_once(made):
    with closing(Home(made[1].home).db) as db:
        for number, outcome in (1, "mixed"), (2, "late"), (2, "mixed"), (2, "mixed"):
            db.note_outcomes("another", number, {"site": outcome})
        assert db.outcomes("another") == {"site": {"mixed": 2}}


def test_a_site_that_has_missed_every_round_gets_the_model_and_all_the_records(made):
    here, away, study = made
    missed = records_at(here)
    here.start(), away.start()
    eventually(lambda: away.study()["model_id"] == study.position.base)
    eventually(lambda: records_at(away) >= missed)
    here.stop(), away.stop()
