"""What each site gets from a study: scores, the report, its models and their maps."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

from peerward_agent.imaging.synthetic import CLASSES, write_site
from peerward_agent.jobs.model_file import read_model
from tests.quick_sites import QuickSites
from tests.sites import eventually, peerward, study_file


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Sites a and b trained, and have exited. The third only tested, and is still running."""
    with QuickSites(folder := tmp_path_factory.mktemp("results")) as sites:
        tables = [
            write_site(
                folder / f"images-{n}", dict.fromkeys(CLASSES, count), n, n, file_format="png"
            )
            for n, count in enumerate([60, 40, 15])
        ]
        a = sites.first("a")
        b, outside = sites.joined(a, "b"), sites.joined(a, "<i>outside")
        settings = {"data": {"split": [0.5, 0.25, 0.25]}, "exchange": {"only_if_improved": True}}
        file = study_file(folder, rounds=5, training={"learning_rate": 5e-3}, **settings)
        a("study", "propose", file, "--data", tables[0], "--test-sites", outside.name)
        b("study", "approve", "tiny", "--data", tables[1], "--yes")
        b.stop(), b.start("--until-done", "tiny")
        outside("study", "approve", "tiny", "--data", tables[2], "--yes")
        assert b.process.wait(300) == 0
        eventually(lambda: "signed scores" in json.dumps(a.json("audit", "show")))
        yield a, b, outside, tables


def table_of(report, name):
    with (report.with_name(f"{report.stem}-tables") / f"{name}.csv").open(
        encoding="utf-8-sig"
    ) as file:
        return list(csv.DictReader(file))


def test_each_round_is_scored_on_validation_patients_and_tests_are_scored_once(finished):
    a, _, outside, _ = finished
    history = a.show("tiny")["history"]
    assert [sorted(entry["validation"]) for entry in history] == [["a", "b"]] * 5
    assert history[0]["validation"]["a"]["patients"] == pytest.approx(45, abs=3)
    for site in a, outside:
        events = [entry["event"] for entry in site.json("audit", "show")]
        assert events.count("signed scores") == 1
    assert "signed update" not in events
    assert "approved to test the result" in a("study", "show", "tiny").stdout


def test_a_site_learns_whether_joining_was_worth_it_and_can_export_each_model(finished, tmp_path):
    _, b, outside, _ = finished
    made = b.json("report", "tiny", "--out", page := tmp_path / "report.html")
    assert f"this site's {made['test']['patients']} test patients" in made["worth_joining"]
    assert [row["Site"] for row in table_of(page, "sites")][:3] == [outside.name, "a", "b"]
    assert len(table_of(page, "models")) == 3
    text = page.read_text("utf-8")
    assert outside.name not in text
    assert "SYNTHETIC-" not in text.upper()

    models = {}
    for variant in "federated", "alone", "tuned", "best":
        b("export", "tiny", "--model", variant, "--out", tmp_path / variant)
        models[variant] = read_model(tmp_path / variant)
        assert models[variant].about.calibration.source == "validation"
    ids = {name: model.about.model_id for name, model in models.items()}
    assert ids["federated"] == made["model_id"]
    assert len({ids["federated"], ids["alone"], ids["tuned"]}) == 3
    assert ids["best"] in [
        entry["model_id"] for entry in b.json("study", "show", "tiny")["history"]
    ]

    def away(name):
        weights = [m.tensors["conv1.0.weight"] for m in (models[name], models["federated"])]
        return np.abs(weights[0] - weights[1]).mean()

    assert 0 < away("tuned") < away("alone")

    b("study", "purge", "tiny", "--yes")
    assert not list(b.home.rglob("*.npz"))
    b("export", "tiny", "--model", "tuned", "--out", tmp_path / "kept")
    assert read_model(tmp_path / "kept").about == models["tuned"].about


def test_a_test_only_site_reports_on_all_its_cases_and_has_no_model_of_its_own(finished, tmp_path):
    _, _, outside, _ = finished
    made = outside.json("report", "tiny", "--out", tmp_path / "report.html")
    assert (made["test"]["images"], made["worth_joining"]) == (45, None)
    refused = outside("export", "tiny", "--model", "alone", "--out", tmp_path / "x", status=2)
    assert "at a site that trained" in refused.stderr


def test_predictions_come_recalibrated_with_maps_and_a_warning(finished, tmp_path):
    a, _, _, tables = finished
    image = next(tables[2].parent.rglob("*.png"))
    stripes = np.tile(np.uint8([0, 0, 0, 255, 255, 255]), (90, 20))
    Image.fromarray(stripes).save(odd := tmp_path / "stripes.png")
    done = a("predict", "tiny", image, odd, "--explain", tmp_path / "maps", "--json")
    found = json.loads(done.stdout)
    assert found["calibration"]["source"] == "validation"
    assert [Image.open(path).size for path in found["maps"]] == [Image.open(image).size, (120, 90)]
    assert [name.rpartition("/")[2] for name in found["unlike_training"]] == ["stripes.png"]
    assert "stripes.png does not look like" in done.stderr


def test_an_onnx_export_gives_the_probabilities_that_predict_does(finished, tmp_path):
    import onnxruntime

    finished[0]("export", "tiny", "--out", tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    pixels = np.random.default_rng(0).integers(0, 256, (48, 48), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "noise.png")
    (chances,) = session.run(None, {"images": pixels[None, None] / np.float32(255)})
    (row,) = finished[0].json("predict", "tiny", tmp_path / "noise.png")["predictions"]
    assert chances[0] == pytest.approx([row[f"p_{name}"] for name in CLASSES], abs=1e-4)


def test_a_recipe_is_printed_by_name():
    assert 'recipe = "ct-vgg16"' in peerward("study", "new", "--recipe", "ct-vgg16").stdout
    assert "ct-vgg16" in peerward("study", "new", "--recipe", "ct-vg16", status=2).stderr
