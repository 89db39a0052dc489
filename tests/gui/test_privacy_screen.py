"""The Privacy screen against real daemons, and privacy in a proposal."""

import csv

from peerward_agent.control import requests
from peerward_agent.control.client import call
from peerward_agent.study_file import read_study_file, settings_of
from peerward_gui.studies import draft
from tests.gui.driving import opened
from tests.sites import study_file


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


def test_the_ledger_a_patient_the_audit_and_the_policy(sites, tables, tmp_path):
    ours = sites.first("ours")
    theirs = sites.joined(ours, "theirs")
    settings = read_study_file(study_file(tmp_path, rounds=1, data={"split": [0.6, 0.4, 0]}))
    proposal = requests.Propose(settings=settings, source={"path": tables[0]}, sites=["theirs"])
    call(ours.home, proposal)
    call(theirs.home, requests.Approve(study=theirs.study()["id"], source={"path": tables[1]}))
    with opened(ours.home, may_start=False) as person:
        page = person.goes_to("privacy")
        person.sees("There is no differential privacy")
        person.sees("tiny | none | no bound")
        person.until(lambda: page.study.audit.rows)
        [attack] = call(ours.home, requests.ShowPrivacy(study="tiny"))["study"]["audit"]
        assert f"1 | {attack['auc']:.3f}" in person.reads()

        with tables[0].open() as stream:
            patients = [row[2] for row in csv.reader(stream)]
        trained = (
            p for p in patients if call(ours.home, requests.ShowPrivacy(patient=p))["patients"]
        )
        person.enters(page.patient, next(trained))
        person.sees("Only the patient")
        assert [cell.text for cell in page.ledger.rows[0]] == ["tiny", "none", "no bound", "1"]
        person.enters(page.patient, "nobody")
        person.sees("No study has trained on a patient with this id")

        person.press("Change…")
        person.press("Require differential privacy, at this epsilon or less")
        person.types(person.front.limits["max_epsilon"], "3")
        person.press("Save")
        person.sees("Requires an epsilon of 3 or less")
        assert call(ours.home, requests.ShowPrivacy())["policy"]["max_epsilon"] == 3
