"""Splits are by patient, stratified, repeatable and stable."""

import shutil
from collections import Counter

import numpy as np
import pytest

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.jobs.ingest import ingest
from peerward_agent.progress import silent
from tests.agent.imaging.exports import png, radiograph, study, write


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for seed in range(200):
        png(folder / f"{seed}.png", seed)
    return folder


def table(folder, rows, header="image,label,patient"):
    return write(folder / "t.csv", "\n".join([header, *(",".join(map(str, r)) for r in rows)]))


def sides(cases):
    return {case.image: case.split for case in cases}


ROWS = [(f"{at}.png", "normal" if at % 10 else "pneumonia", f"P{at}") for at in range(200)]


def test_even_a_rare_class_is_split_in_the_plans_shares(take, folder):
    _, cases = take(table(folder, ROWS))
    rare = Counter(case.split for case in cases if case.labels[1])
    assert rare == {"train": 14, "validation": 2, "test": 4}
    assert Counter(sides(cases).values()) == {"train": 140, "validation": 20, "test": 40}


@pytest.mark.parametrize("seed", range(5))
def test_as_data_is_added_no_patient_is_on_two_sides_or_changes_side(take, folder, seed):
    rng = np.random.default_rng(seed)
    rows = [
        (f"{at}.png", rng.choice(["normal", "pneumonia"]), rng.integers(90)) for at in range(200)
    ]
    seen = {}
    for count in (10, 60, 130, 200):
        findings, cases = take(table(folder, rng.permutation(rows[:count])))
        for case in cases:
            assert seen.setdefault(case.patient, case.split) == case.split
    assert abs(findings.train_cases - 140) < 12


def test_the_split_is_the_same_in_any_row_order_and_on_a_fresh_machine(take, folder, tmp_path):
    _, first = take(table(folder, ROWS))
    out = tmp_path / "cases"
    ingest(DataSource(path=table(folder, ROWS[::-1])), study(), tmp_path / "cache", out, silent)
    assert sides(Cases.load(out)) == sides(first)
    assert {case.id for case in Cases.load(out)} == {case.id for case in first}


def test_a_mere_check_fixes_nobodys_side(take, folder, cache):
    for row in ROWS[:40:10]:
        ingest(DataSource(path=table(folder, [row])), study(), cache, None, silent)
    assert take(table(folder, ROWS[:40:10]))[0].splits["test"] == 1


def test_patients_who_share_an_identical_image_are_on_one_side(take, folder):
    rows = list(ROWS[:60])
    for at in range(0, 60, 2):
        shutil.copy(folder / f"{at}.png", folder / f"copy{at}.png")
        rows.append((f"copy{at}.png", ROWS[at][1], f"P{at + 1}"))
    findings, cases = take(table(folder, rows))
    assert findings.excluded == {"duplicate": 30}
    assert [case.split for case in cases[::2]] == [case.split for case in cases[1::2]]


def test_the_patient_comes_from_the_header_where_the_table_has_none(take, tmp_path):
    for seed, patient in enumerate(["A", "a ", "B", "Anonymous", "Anonymous"]):
        radiograph(tmp_path / f"{seed}", seed, PatientID=patient)
    rows = [(seed, "normal", "Z" if seed == 2 else "") for seed in range(5)]
    findings, cases = take(table(tmp_path, rows))
    assert [case.patient for case in cases[:3]] == ["a", "a", "z"]
    assert findings.patients == 4
    assert any("unknown for 2 of 5" in warning for warning in findings.warnings)


def test_a_ready_split_is_kept_but_never_cuts_a_patient_in_two(take, folder):
    given = [("A", "Test"), ("B", "val"), ("C", "training"), ("D", "test"), ("D", "train")]
    rows = [(f"{at}.png", "normal", *said) for at, said in enumerate(given)]
    findings, cases = take(table(folder, rows, "image,label,patient,split"))
    assert list(sides(cases).values()) == ["test", "validation", "train", "train", "train"]
    assert any("1 patient or identical images on two sides" in w for w in findings.warnings)


def test_a_plan_can_train_on_everything(take, folder):
    assert take(table(folder, ROWS), study(split=(1, 0, 0)))[0].train_cases == 200
