import asyncio
import random

import hypothesis
import pytest
from hypothesis import strategies as st

from peerward_agent.cli.founding import create_site
from peerward_agent.control import requests
from peerward_agent.daemon import audit
from peerward_agent.daemon.following import follow
from peerward_agent.daemon.lifetime import as_site
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.survey import check_data, list_columns
from peerward_agent.jobs.window_requests import CheckData, ListColumns
from peerward_agent.progress import silent
from peerward_agent.recipes import recipe_names, with_recipe
from peerward_agent.study_file import settings_of
from peerward_gui.audit import trail
from peerward_gui.monitor import readout
from peerward_gui.monitor.curves import STILL_CHANGING, Curves
from peerward_gui.peers.network import Network
from peerward_gui.quantities import duration, size
from peerward_gui.remedies import for_the_window
from peerward_gui.results.readout import matrix
from peerward_gui.studies import draft
from peerward_gui.studies.plan_words import site_rows
from peerward_protocol.errors import InputError
from peerward_protocol.settings import StudySettings
from tests.gui.crowd import Crowd

QUESTION = {"name": "lungs", "classes": "normal, viral pneumonia"}


@pytest.mark.parametrize("seed", range(3))
def test_curves_are_whole_however_late_the_updates_come(tmp_path, seed):
    create_site(tmp_path, "Harbour", {"listen": None})

    async def watch(agent):
        rng, crowd = random.Random(seed), Crowd(agent, sites=3, rounds=30)
        curves, told = Curves(crowd.study), {}

        async def poll():
            reply = await follow(agent, requests.Follow(study="crowd", since=curves.since), silent)
            curves.take(reply)
            return reply

        due = [(site, number) for number in range(1, 31) for site in crowd.peers]
        for site, number in sorted(due, key=lambda one: one[1] + rng.choice([0, 0, 0, 1, 12])):
            told.setdefault(site.site[:12], {})[number] = crowd.update(site, number).loss
            if rng.random() < 0.5:
                await poll()
        await poll()
        await poll()
        assert {s: dict(zip(*xy, strict=True)) for s, xy in curves.series("loss").items()} == told
        assert [rounds for rounds, _ in curves.series("auc").values()] == [[*range(1, 30)]] * 3
        assert len((await poll())["history"]) == STILL_CHANGING + 1

    as_site(tmp_path, watch)


def test_the_audit_trail_is_whole_however_it_is_paged(tmp_path, monkeypatch):
    monkeypatch.setattr(trail, "FIRST_PAGE", 2)
    monkeypatch.setattr(trail, "PAGE", 4)
    create_site(tmp_path, "Harbour", {"listen": None})

    async def read(agent):
        loop, rng, known, answers = asyncio.get_running_loop(), random.Random(0), trail.Trail(), []

        def ask(request):
            answering = asyncio.run_coroutine_threadsafe(audit.show(agent, request, silent), loop)
            answers.append(answering.result())
            return answers[-1]

        def renewed(known):
            return asyncio.to_thread(lambda: known.with_newer(ask).completed(ask))

        for _ in range(20):
            for _ in range(rng.choice([0, 1, 3, 4, 9])):
                agent.auditor.note("paused")
            known, count = await renewed(known), agent.home.db.audit.head()[0]
            assert list(known.rows("")) == [str(number) for number in range(count, 0, -1)]
        answers.clear()
        assert await renewed(known) == known
        assert list(map(len, answers)) == [1], "nothing is read twice"
        newest, *older = known.entries
        rewritten = known._replace(entries=(newest._replace(hash="another"), *older[:3]))
        assert await renewed(rewritten) == known

    as_site(tmp_path, read)


@pytest.mark.parametrize("recipe", recipe_names())
def test_the_form_gives_what_a_study_file_with_the_recipe_gives(recipe):
    table = with_recipe(
        {"recipe": recipe, "name": "lungs", "classes": ["normal", "viral pneumonia"]}
    )
    settings = StudySettings.model_validate(table)
    assert draft.settings_from(draft.texts_of_recipe(recipe) | QUESTION) == settings
    assert draft.settings_from(draft.texts_of(settings.model_dump())) == settings


def test_the_form_reads_every_kind_of_key():
    typed = {
        "model.pretrained": "No",
        "data.views": "pa, AP",
        "data.first_date": "2021-03-04",
        "exchange.wait_minutes": "2.5",
        "privacy.secure_aggregation": "yes",
    }
    settings = draft.settings_from(draft.texts_of_recipe("") | QUESTION | typed)
    assert (settings.model.pretrained, settings.model.train) == (False, "all")
    assert (settings.data.views, settings.data.first_date.month) == (("PA", "AP"), 3)
    assert (settings.exchange.wait_minutes, settings.privacy.secure_aggregation) == (2.5, True)
    private = {"privacy.level": "patient", "privacy.epsilon": "8"}
    assert draft.settings_from(
        draft.texts_of_recipe("standard") | QUESTION | private
    ).privacy.private


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ({"training.rounds": "0"}, '^"Rounds" = '),
        ({"model.backbone": " "}, '^Fill in "Network"'),
        ({"privacy.level": "site"}, "^level needs an epsilon"),
    ],
)
def test_the_form_names_the_field_that_is_wrong(typed, said):
    with pytest.raises(InputError, match=said):
        draft.settings_from(draft.texts_of_recipe("standard") | QUESTION | typed)


def test_a_level_of_privacy_gives_the_plan_that_a_study_file_would(tmp_path):
    asked = {"name": "lungs", "classes": ["a", "b"], "training": {"rounds": 7}}
    typed = {"name": "lungs", "classes": "a, b", "training.rounds": "7"}
    texts = draft.with_level(
        draft.texts_of_recipe("standard") | typed | {"privacy.level": "patient"}
    )
    private = draft.settings_from(texts)
    assert private == settings_of(asked | {"privacy": {"level": "patient"}}, tmp_path / "s")
    assert (private.recipe, private.data.stratify) == ("private", False)
    back = draft.with_level(texts | {"privacy.level": ""})
    assert draft.settings_from(back) == settings_of(asked, tmp_path / "s")


names = st.text(' ,"ab', min_size=1, max_size=6).filter(lambda name: name == name.strip())


@hypothesis.settings(derandomize=True, deadline=None, max_examples=40, database=None)
@hypothesis.given(st.lists(names, min_size=2, max_size=3, unique=True))
@hypothesis.example(["effusion, left", "effusion, right"])
def test_a_study_file_s_classes_come_through_the_form_unchanged(classes):
    settings = StudySettings(name="lungs", classes=classes)
    assert draft.settings_from(draft.texts_of(settings.model_dump())) == settings


def test_a_private_study_shows_no_true_count():
    site = {"id": "a" * 64, "name": "A", "decision": "approved", "samples": 230, "fingerprint": "f"}

    def part(level):
        study = {"settings": {"privacy": {"level": level}}, "sites": [site]}
        return site_rows(study)[site["id"]][-1].text

    assert [part(level) for level in (None, "patient", "site")] == [
        *("Trains on 230 cases", "Trains on about 230 patients", "Trains")
    ]


def test_time_left_goes_by_a_usual_round():
    study = {"state": "running", "rounds": 12, "rounds_done": 2, "round_seconds": [600, 6]}
    study["settings"] = {"model": {"train": "head"}}
    assert readout.time_left(study)[0] == "About 1 min"
    assert "About" not in readout.time_left(study | {"rounds_done": 1, "round_seconds": [600]})[0]
    assert readout.budget({"privacy": {"epsilon": 8.0, "spent": 2.0}})[::2] == ("2.00 of 8", 0.25)


def test_speeds_survive_a_daemon_that_counts_from_zero_again():
    peer = {"id": "a", "name": "A", "online": False, "relays": ["B"], "bytes_received": 0}
    network = Network()
    speeds = []
    for now, sent in enumerate([0, 2_500_000, 40], start=100):
        network.take([peer | {"bytes_sent": sent}], now)
        speeds.append(network.peers["a"].sending)
    assert speeds == [0, 2_500_000, 0]
    assert [cell.text for cell in network.rows()["a"]][1:3] == ["Relayed", "Through B"]


def test_a_finding_has_four_outcomes():
    test = {"multi_label": True, "classes": [{"name": "mass", "cells": ["abc", "d", "", "ef"]}]}
    _, across, (squares,) = matrix(test)
    assert across == ["Found", "Missed", "False alarm", "Ruled out"]
    assert [(s.share, s.right) for s in squares] == [(0.75, 1), (0.25, 0), (0, 0), (1, 1)]


def test_a_check_s_findings_about_labels_name_no_command_line_option(tables, tmp_path):
    settings = StudySettings(name="s", classes=["normal", "mass"], task="multi-label")
    source = DataSource(path=tables[3], labels={"pneumonia": "", "effusion": ""})
    found = check_data(CheckData(source, settings, tmp_path, tmp_path / "sheet.png", 1), silent)
    [said] = [text for text in [*found.errors, *found.warnings] if "--labels" in text]
    assert for_the_window(said).endswith("under Labels, on the Data screen.")


def test_quantities():
    assert [size(n) for n in (0, 999, 1000, 999_900, 44_747_000)] == [
        *("0 B", "999 B", "1.0 kB", "1.0 MB", "45 MB")
    ]
    assert [duration(s) for s in (0, 43, 59, 5000, 9000, 400_000)] == [
        *("5 s", "45 s", "1 min", "83 min", "2.5 h", "5 days")
    ]


def test_words_for_labels_come_from_marks_and_from_folders(tmp_path):
    (table := tmp_path / "t.csv").write_text("Path,Edema,Notes,Mass\na.png,1,big,0\nb.png,,,-1\n")
    for folder in "train/ill", "test/ill", "test/well":
        (tmp_path / folder).mkdir(parents=True)
    found = [list_columns(ListColumns(DataSource(path=p), None), silent) for p in (table, tmp_path)]
    assert found[0]["roles"] == {"image": "Path"}
    assert [[word for word, _ in one["words"]] for one in found] == [
        ["Edema", "Mass"],
        ["ill", "well"],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "a,b\nx,y\n",
        "image,b\nx.png,ill\n",
        "id,patient,label\n1,p,ill\n2,q,well\n",
        "image,label,split\nx.png,ill,some\n",
    ],
)
def test_a_table_s_errors_name_no_command_line_option(tmp_path, text):
    (table := tmp_path / "t.csv").write_text(text)
    job = CheckData(DataSource(path=table), None, tmp_path / "cache", tmp_path / "sheet.png", 1)
    with pytest.raises(InputError, match="--columns") as raised:
        check_data(job, silent)
    assert "--" not in for_the_window(str(raised.value))
    assert "under Columns" in for_the_window(str(raised.value))
