"""`export`, `predict` and `evaluate` on a file, in this process, so that PyTorch loads once."""

import csv
import io
import json
import subprocess
import sys

import numpy as np
import pytest
import safetensors
import timm
import torch
from sklearn.metrics import roc_auc_score

from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.synthetic import CLASSES, write_site
from peerward_agent.jobs import ingest
from peerward_agent.jobs.labelled import read_labelled
from peerward_agent.jobs.model_file import About, ModelFile, read_model, save_model
from peerward_agent.jobs.train import train_apart
from peerward_agent.learning.one_dnn import LinearByOneDnn
from peerward_agent.progress import silent
from peerward_agent.study_file import read_study_file
from tests.agent.imaging.conftest import decoders, warm_decoders  # noqa: F401
from tests.agent.imaging.exports import png
from tests.in_process import command
from tests.sites import study_file

pytestmark = pytest.mark.usefixtures("warm_decoders")


@pytest.fixture(scope="module")
def model(tmp_path_factory, tables):
    folder = tmp_path_factory.mktemp("model")
    settings = read_study_file(study_file(folder, training={"local_epochs": 5}))
    cases, _ = read_labelled(
        DataSource(path=tables[0]), settings, "train", folder / "cache", folder / "cases", silent
    )
    state = train_apart(settings, cases, silent).module.state_dict()
    tensors = {name: tensor.contiguous().numpy() for name, tensor in state.items()}
    about = About(study="0" * 64, round=2, model_id="1" * 64, settings=settings)
    save_model(ModelFile(about, tensors), folder / "model.safetensors")
    return folder / "model.safetensors"


def peerward(*words, status=0):
    printed = command(*words, status=status)
    return json.loads(printed.stdout) if "--json" in words else printed


def test_evaluate_reports_what_predict_gives_and_names_no_patient(model, tables, tmp_path):
    out, by_case = tmp_path / "new" / "report.html", tmp_path / "cases.csv"
    scores = peerward("evaluate", model, tables[3], "--out", out, "--cases", by_case, "--json")
    rows = list(csv.DictReader(by_case.open()))
    aucs = [
        roc_auc_score([r["label"] == name for r in rows], [float(r[f"p_{name}"]) for r in rows])
        for name in CLASSES
    ]
    assert (scores["images"], scores["calibration"]["source"]) == (30, "none")
    assert scores["auc"] == pytest.approx(np.mean(aucs), abs=0.005)
    assert scores["intervals"]["auc"][0] < scores["auc"] < scores["intervals"]["auc"][1]
    assert rows[0]["patient"].startswith("synthetic-")
    for path in out, *out.with_name("report-tables").iterdir():
        assert "synthetic-" not in (text := path.read_text(encoding="utf-8").lower())
        assert ".png" not in text

    printed = peerward("predict", model, tables[3])
    predicted = {row["image"]: row for row in csv.DictReader(io.StringIO(printed.stdout))}
    assert all(predicted[row["image"]].items() <= row.items() for row in rows)
    assert "not recalibrated" in printed.stderr


@pytest.mark.parametrize("backbone", ["test_vit", "test_convnext"])
def test_one_dnn_gives_the_features_that_plain_pytorch_does(backbone):
    torch.manual_seed(0)
    module, images = timm.create_model(backbone).eval(), torch.randn(2, 3, 160, 160)
    with torch.inference_mode():
        plain = module(images)
        with LinearByOneDnn():
            torch.testing.assert_close(module(images), plain, atol=1e-5, rtol=1e-4)


def test_a_table_that_cannot_be_used_is_refused_before_pytorch_loads(model, tmp_path):
    (table := tmp_path / "empty.csv").write_text("image\n")
    command = [sys.executable, "-X", "importtime", "-m", "peerward_agent", "predict", model, table]
    said = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "has no rows" in said
    assert " numpy\n" in said
    assert " torch\n" not in said


def test_an_original_that_changes_meanwhile_costs_only_its_own_map(model, tmp_path, monkeypatch):
    def read_and_change(*arguments, real=ingest.read_inputs, **options):
        read = real(*arguments, **options)
        png(files[0], 9)
        return read

    files, out = [png(tmp_path / f"{seed}.png", seed) for seed in (1, 2)], tmp_path / "out.csv"
    monkeypatch.setattr(ingest, "read_inputs", read_and_change)
    said = peerward(
        "predict", model, *files, "--explain", tmp_path / "maps", "--out", out, status=1
    )
    assert "1.png cannot be opened again: the file has changed" in said.stderr
    assert len(out.read_text().splitlines()) == 3
    assert [path.name for path in (tmp_path / "maps").iterdir()] == ["0002-2.png"]


def test_a_calibration_and_its_thresholds_travel_in_the_file(model, tables, tmp_path):
    out, choice = tmp_path / "here.safetensors", ("--sensitivity", "Pneumonia=90%")
    said = peerward("export", model, "--out", out, "--validation", tables[1], *choice).stdout
    assert "36 validation patients" in said
    with safetensors.safe_open(out, "numpy") as file:
        card = file.metadata()["model_card"]
    assert card == (tmp_path / "here.card.md").read_text(encoding="utf-8")
    assert "found 90% of its validation cases" in card

    scores = peerward("evaluate", out, tables[1], "--json")
    assert scores["classes"]["pneumonia"]["sensitivity"] >= 0.9
    assert scores["calibration"]["sensitivity"] == {"pneumonia": 0.9}
    rare = peerward("predict", out, tables[1], "--prevalence", "pneumonia=0.02", "--json")
    assert rare["calibration"]["source"] == "prevalence"
    assert np.mean([row["p_pneumonia"] for row in rare["predictions"]]) < 0.05
    called = sum(row["prediction"] == "pneumonia" for row in rare["predictions"])
    assert called == sum(row[1] for row in scores["confusion"].values())


def test_a_table_with_its_own_split_is_scored_on_its_test_part(model, tables, tmp_path):
    header, *lines = tables[3].read_text().splitlines()
    table, images = tmp_path / "split.csv", ("--images", tables[3].parent)

    def mark(sides):
        marked = (f"{line},{side}" for line, side in zip(lines, sides, strict=True))
        table.write_text("\n".join([f"{header},split", *marked]))

    mark(["val"] * 12 + ["test"] * 18)
    printed = peerward("evaluate", model, table, *images, "--validation", table)
    assert "On 18 cases of 18 patients" in printed.stdout
    assert "on 12 validation patients" in printed.stderr
    mark(["val"] * 12 + ["train"] * 18)
    assert "no test cases" in peerward("evaluate", model, table, *images, status=2).stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--prevalence", "pnuemonia=0.1"], 'Did you mean "pneumonia"?'),
        (["--prevalence", "pneumonia=2"], "between 0 and 1"),
        (["--prevalence", "pneumonia=nan"], "between 0 and 1"),
        (["--prevalence", "0.5"], "give a class"),
        (["--prevalence", "normal=0.1", "--prevalence", "Normal=0.2"], "twice"),
        (["--prevalence", "normal=0.9", "--prevalence", "effusion=0.2"], "add up to 110%"),
        (["--sensitivity", "effusion=0.9"], "--validation DATA"),
        (["--validation", "gone.csv"], "does not exist"),
        (["--out", "."], "is a folder"),
    ],
)
def test_bad_options_exit_with_2(model, tables, words, said):
    assert said in peerward("predict", model, tables[3], *words, status=2).stderr


def test_evaluate_refuses_what_would_mislead_or_destroy(model, tables, tmp_path):
    def refused(*words, model=model):
        return peerward("evaluate", model, tables[3], *words, status=2).stderr

    assert "other patients" in refused("--validation", tables[3])
    assert "one of the inputs" in refused("--cases", tables[3])
    few = write_site(tmp_path, {"normal": 3, "effusion": 3}, 9, 0, file_format="png")
    assert "needs 10 patients" in refused("--validation", few)
    damaged = read_model(model)
    for tensor in damaged.tensors.values():
        tensor.fill(np.nan if tensor.ndim > 1 else 1)
    save_model(damaged, tmp_path / "nan.safetensors")
    assert "damaged" in peerward("evaluate", tmp_path / "nan.safetensors", few, status=1).stderr
