import dataclasses
import json

import numpy as np
import onnxruntime
import pytest

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs import onnx_file
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.model_file import About
from peerward_agent.learning.inference import probabilities
from peerward_agent.learning.trainer import train
from peerward_agent.progress import silent
from peerward_agent.report.calibration import Calibration, ClassFit
from peerward_agent.report.predictions import Predictions
from peerward_protocol.errors import InputError
from tests.agent.learning.studies import PLAIN, study

HEAD = {"scaling": "min-max", "batch_norm": "both", "hidden": 8, "dropout": 0.3}
TEXTURE = {"reads": "texture", "batch_norm": "running"}


def about(settings, **more):
    return About(study="a" * 64, round=1, model_id="b" * 64, settings=settings, **more)


@pytest.mark.parametrize(
    ("settings", "task"),
    [
        (study(train="lora", head=HEAD), "single-label"),
        (study("test_vit", train="head", head={"reads": "blocks"}), "multi-label"),
        (study("test_vit", train="head", head=TEXTURE), "single-label"),
    ],
)
def test_onnxruntime_gives_the_same_probabilities(settings, task, cases, tmp_path, capfd):
    settings, out = settings.model_copy(update={"task": task}), tmp_path / "model.onnx"
    network = first_network(settings)
    network.to(PLAIN.device)
    train(network, cases, settings, range(1, 4), PLAIN, silent)
    fit = {
        name: ClassFit(slope=1 + at, offset=at / 2, prevalence=0.3)
        for at, name in enumerate(cases.classes)
    }
    calibration = Calibration(fit=fit, stated_prevalence={"effusion": 0.1})
    onnx_file.write_onnx(network, about(settings, calibration=calibration), out)
    assert capfd.readouterr() == ("", "")
    assert b"site-packages" not in out.read_bytes()

    session = onnxruntime.InferenceSession(out)
    volume = dataclasses.replace(cases[0], id="volume", row=0, slices=5, digest="")
    for given in cases[:7], Cases([volume], cases.classes, 64):
        images = given.pixels(range(len(given)))[0].reshape(len(given), -1, 64, 64)
        (found,) = session.run(None, {"images": images.astype(np.float32) / 255})
        raw = probabilities(network, given, settings.multi_label, PLAIN, silent)
        expected = calibration.apply(Predictions.of(given, raw, settings.multi_label))
        np.testing.assert_allclose(found, expected.probabilities, atol=1e-4)

    said = session.get_modelmeta().custom_metadata_map
    assert json.loads(said["classes"]) == list(cases.classes)
    assert json.loads(said["preprocessing"])["image_size"] == 64
    assert said["task"] == task
    assert About.model_validate_json(said["peerward"]).calibration == calibration


def test_without_the_extra_the_message_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setattr(onnx_file, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"peerward\[onnx\]"):
        onnx_file.write_onnx(first_network(study()), about(study()), tmp_path / "model.onnx")
