import csv
import json
import os
import signal
import subprocess

import numpy as np
import psutil
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from peerward_agent.imaging.synthetic import CLASSES, write_site
from tests.agent.imaging.encodings import as_bytes
from tests.agent.imaging.exports import chest, ct_slice, write
from tests.sites import COMMAND, eventually, has_ended, peerward, peerward_json, study_file


def site_options(tables):
    return [word for table in tables for word in ("--site", table)]


def test_the_demo_needs_no_argument_or_download_and_learns(tmp_path):
    done = peerward("demo", cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert "synthetic" in done.stderr
    results = json.loads((tmp_path / "peerward-demo" / "results.json").read_text())
    assert len({site["model_id"] for site in results["sites"]}) == 1
    assert results["test"]["federated"]["auc"] > 0.95
    assert results["test"]["federated"]["balanced_accuracy"] > 0.85
    assert all(100 * entry["update_bytes"] < results["dense_bytes"] for entry in results["rounds"])


def test_simulate_compares_and_its_scores_are_those_of_the_exported_model(tables, tmp_path):
    out, file = tmp_path / "out", study_file(tmp_path, name="<b>tiny", rounds=3)
    options = [*site_options(tables[:3]), "--test", tables[3], "--compare", "--out", out]
    results = peerward_json("simulate", file, *options)
    assert [(s["name"], s["train_images"], s["rounds_done"]) for s in results["sites"]] == [
        ("site-1", 48, 3),
        ("site-2", 36, 3),
        ("site-3", 24, 3),
    ]
    assert [entry["round"] for entry in results["rounds"]] == [1, 2, 3]
    assert all(0 < entry["train_seconds"] < entry["seconds"] for entry in results["rounds"])
    assert list(results["test"]["alone"]) == ["site-1", "site-2", "site-3"]
    assert results["test"]["pooled"] not in results["test"]["alone"].values()
    assert {path.name for path in out.iterdir()} == {
        *("model.safetensors", "report.html", "report-tables", "results.json", "logs")
    }
    page = (out / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("&lt;b&gt;tiny", "site-3 alone", "ROC curves", "Traffic"))
    assert "synthetic-" not in page.lower(), "that is how the patients' ids begin"

    peerward("predict", out / "model.safetensors", tables[3], "--out", tmp_path / "p.csv")
    rows = list(csv.DictReader((tmp_path / "p.csv").open()))
    labels = {row["image"]: row["label"] for row in csv.DictReader(tables[3].open())}
    truth = [labels[row["image"]] for row in rows]
    assert list(rows[0]) == ["image", "prediction", *(f"p_{name}" for name in CLASSES)]
    aucs = [
        roc_auc_score([label == name for label in truth], [float(r[f"p_{name}"]) for r in rows])
        for name in CLASSES
    ]
    assert results["test"]["federated"] == {
        "auc": pytest.approx(np.mean(aucs), abs=0.005),
        "balanced_accuracy": pytest.approx(
            balanced_accuracy_score(truth, [row["prediction"] for row in rows])
        ),
    }


def test_a_multi_label_study_dealt_out_from_one_table_learns(tmp_path):
    counts = {"normal": 70, "pneumonia": 70, "effusion": 70, "pneumonia|effusion": 70}
    table = write_site(tmp_path / "data", counts, 0, 0, file_format="png")
    file = study_file(
        tmp_path,
        rounds=6,
        task="multi-label",
        classes=["pneumonia", "effusion"],
        training={"local_epochs": 4, "learning_rate": 5e-3},
        data={"split": [0.7, 0, 0.3]},
        exchange={"compression": "none"},
    )
    results = peerward_json("simulate", file, "--data", table, "--sites", 2, "--out", tmp_path)
    assert sum(site["train_images"] for site in results["sites"]) + results["test"]["images"] == 280
    assert results["test"]["federated"]["auc"] > 0.85
    by_site = list(csv.DictReader((tmp_path / "report-tables" / "sites.csv").open()))
    assert sum(int(row["Cases"]) for row in by_site[:2]) == results["test"]["images"]
    rows = peerward_json("predict", tmp_path / "model.safetensors", table)["predictions"]
    assert {row["prediction"] for row in rows} == {"", *counts.keys() - {"normal"}}


def test_a_study_learns_from_whole_ct_volumes(tmp_path):
    rng, lines = np.random.default_rng(0), ["image,label"]
    for number in range(60):
        ill = number % 2
        header = {"PatientID": f"P{number}", "StudyInstanceUID": f"1.2.{number}"}
        for depth in range(-30, 31, 15):
            units = chest(depth, white_lung=ill and depth >= 0) + rng.integers(0, 20, (96, 96))
            image = ct_slice(units, depth, SeriesInstanceUID=f"1.3.{number}", **header)
            write(tmp_path / f"exam-{number}" / f"IM{depth}", as_bytes(image))
        lines.append(f"exam-{number},{CLASSES[ill]}")
    table = write(tmp_path / "volumes.csv", "\n".join(lines))
    training, data = {"local_epochs": 8, "learning_rate": 5e-3}, {"split": [0.7, 0, 0.3]}
    file = study_file(tmp_path, rounds=3, classes=list(CLASSES[:2]), training=training, data=data)
    results = peerward_json("simulate", file, "--data", table, "--sites", 2, "--out", tmp_path)
    assert sum(site["train_images"] for site in results["sites"]) + results["test"]["images"] == 60
    assert results["test"]["federated"]["auc"] > 0.9


def test_test_images_that_a_site_trains_on_are_not_scored(tables, tmp_path):
    options = [*site_options(tables[:2]), "--test", tables[0], "--out", tmp_path]
    assert (
        "nothing to score" in peerward("simulate", study_file(tmp_path), *options, status=2).stderr
    )


@pytest.mark.parametrize(
    ("how", "after"),
    [(signal.SIGINT, "Starting"), (signal.SIGINT, "Round"), (15, "Starting"), (9, "Round")],
)
def test_ctrl_c_or_a_kill_leaves_no_process_behind(tables, tmp_path, how, after):
    command = ["simulate", study_file(tmp_path, rounds=5000), *site_options(tables[:2])]
    with subprocess.Popen(
        [*COMMAND, *command, "--out", tmp_path / "out"],
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as harness:
        try:
            said = ""
            while f"\n{after}" not in f"\n{said}":
                line = harness.stderr.readline()
                assert line, said
                said += line
            tree = psutil.Process(harness.pid)
            eventually(lambda: len(tree.children(recursive=True)) >= 6)
            children = tree.children(recursive=True)
        finally:
            os.killpg(harness.pid, how)
        assert "Traceback" not in harness.stderr.read()
    eventually(lambda: all(map(has_ended, children)), 10)
    if how != 9:
        assert harness.returncode == 130
        assert [path.name for path in (tmp_path / "out").iterdir()] == ["logs"]
