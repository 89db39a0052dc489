from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.synthetic import radiograph
from peerward_agent.jobs.explain import explain, write_overlays
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.ingest import read_inputs
from peerward_agent.jobs.predict import unlike_training
from peerward_agent.jobs.train import train_apart
from peerward_agent.learning import likeness
from peerward_agent.learning.maps.attention import SliceAttention, attention
from peerward_agent.learning.network import Network
from peerward_agent.progress import silent
from peerward_protocol.errors import InputError, PeerwardError
from tests.agent.learning.studies import PLAIN, study
from tests.benchmarks import attention as planted
from tests.benchmarks.volumes import write_volume

SMALL = {
    "convolutional": ("test_resnet", 96, 5e-3),
    "transformer": ("test_vit", 128, 5e-4),
}


@pytest.fixture(scope="module")
def lesions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lesions")
    table, _ = planted.plant(folder / "train", 64, seed=0, anatomy=0.55)
    return table, *planted.plant(folder / "test", 40, seed=1, anatomy=0.55)


@pytest.mark.parametrize("kind", SMALL)
def test_the_peak_is_on_a_planted_lesion_unless_the_weights_are_random(kind, lesions, tmp_path):
    backbone, size, rate = SMALL[kind]
    settings = planted.settings_of(
        {
            "model": {"backbone": backbone, "pretrained": False, "image_size": size},
            "training": {"rounds": 12, "learning_rate": rate, "batch_size": 16},
        }
    )
    training, unseen, centres = lesions
    network = train_apart(settings, planted.read(training, settings, tmp_path), silent)
    cases = planted.read(unseen, settings, tmp_path)
    assert planted.hits(network, cases, centres) >= 0.9
    assert planted.hits_at_random(settings, cases, centres) < 0.9
    # There the lesion is the only bright thing, which often draws even a random network.
    undimmed, centres = planted.plant(tmp_path / "undimmed", 40, seed=1)
    cases = planted.read(undimmed, settings, tmp_path)
    assert planted.hits_at_random(settings, cases, centres) <= 0.4


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        (study("test_vit", train="head", head={"reads": "blocks"}), "attention rollout"),
        (study("test_vit", train="lora"), "attention rollout"),
        (study(train="lora", head={"batch_norm": "both", "hidden": 16}), "LayerCAM"),
        (study("test_mambaout", train="head"), "Grad-CAM"),
    ],
)
def test_each_class_has_its_own_map_and_the_network_is_left_as_it_was(settings, method, cases):
    network = first_network(settings)
    found = [attention(network, cases, 0, PLAIN.device, label) for label in range(3)]
    assert {each.method for each in found} == {method}
    maps = np.stack([each.slices[0].values for each in found])
    assert maps.max() == 1
    assert len(np.unique(maps, axis=0)) > 1
    assert all(getattr(layer, "fused_attn", True) for layer in network.module.modules())
    assert all(tensor.grad is None for tensor in network.module.parameters())


def test_a_grid_that_stops_short_of_the_edge_is_not_stretched_to_it():
    values = np.zeros((7, 7), np.float32)
    values[5, 1] = 1
    heat = SliceAttention(0, values, 32 / 250).stretched(500, 1000)
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx((352, 192), abs=6)


def test_overlays_have_their_originals_size_and_names_of_their_own(tmp_path):
    picture = Image.fromarray(radiograph([], np.random.default_rng(0)))
    for folder, size in ("a", (300, 200)), ("b", (90, 120)):
        (tmp_path / folder).mkdir()
        picture.resize(size).save(tmp_path / folder / "chest.png")
    settings, inputs = study("test_vit"), [tmp_path / "a", tmp_path / "b"]
    cases, _ = read_inputs(inputs, settings, tmp_path / "cache", silent, workers=1)
    network = first_network(settings)
    paths = write_overlays(network, cases, tmp_path / "out", silent, ["Effusion", "normal"])
    assert [path.name for path in paths] == ["0001-chest.png", "0002-chest.png"]
    with Image.open(paths[0]) as first, Image.open(paths[1]) as second:
        assert (first.size, second.size) == ((300, 200), (90, 120))
        assert "effusion" in first.text["Title"]
        assert "normal" in second.text["Title"]
        assert np.ptp(np.asarray(first), axis=2).max() > 50

    with pytest.raises(InputError, match="not a class of this model"):
        write_overlays(network, cases, tmp_path / "out", silent, "mass")
    picture.save(tmp_path / "a" / "chest.png")
    with pytest.raises(PeerwardError, match="has changed"):
        write_overlays(network, cases[:1], tmp_path / "out", silent)


def bright_spot_finder(settings):
    """A network whose evidence for the first class is how far a patch is above mid-grey."""
    network = first_network(settings)
    network.backbone.forward_features = lambda inputs: torch.nn.functional.avg_pool2d(
        (inputs[:, :1] - 0.6).relu(), 4
    ).expand(-1, network.width, -1, -1)
    network.backbone.feature_info = [{"reduction": 4}]
    network.head.out.weight.data.zero_()[0] = 1
    return network


@pytest.mark.parametrize("unit", ["volume", "slice"])
def test_a_ct_map_is_put_back_where_the_lung_crop_was_taken_from(unit, tmp_path):
    write_volume(tmp_path / "ct.nii", np.random.default_rng(0), slices=9, nodule=(6, 60, 44))
    settings = study()
    data = settings.data.model_copy(update={"ct_unit": unit, "ct_window": (0.0, 1500.0)})
    settings = settings.model_copy(update={"data": data})
    cases, _ = read_inputs([tmp_path / "ct.nii"], settings, tmp_path / "cache", silent, workers=1)
    cases = cases if unit == "volume" else cases[6:7]
    (found,) = explain(bright_spot_finder(settings), cases, silent, "normal", workers=1)
    heat, original = found.heat(), found.originals[0]
    assert original.number == 7
    assert heat.shape == (128, 128) != heat[original.seen].shape
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx((60, 44), abs=2)
    assert original.pixels[60, 44] == original.pixels.max()
    assert len(found.originals) == (4 if unit == "volume" else 1)


def test_images_of_another_kind_are_noticed_from_the_exported_tensors_alone(cases, tmp_path):
    settings, rng = study(train="head", rounds=1), np.random.default_rng(5)
    trained = train_apart(settings, cases, silent)
    network = Network(settings)
    network.load_vector(trained.vector())
    chest = radiograph(["pneumonia"], rng)
    Image.fromarray(chest).save(tmp_path / "1.png")
    Image.fromarray(chest.T).save(tmp_path / "2.png")
    Image.fromarray(rng.integers(256, size=(64, 64), dtype=np.uint8)).save(tmp_path / "3.png")
    write_volume(tmp_path / "4.nii", rng)
    inputs = sorted(tmp_path.iterdir())
    given, _ = read_inputs(inputs, settings, tmp_path / "cache", silent, workers=1)
    assert unlike_training(network, given).tolist() == [False, True, True, True]
    assert not unlike_training(network, cases).any()
    assert not unlike_training(first_network(settings), given).any()

    Path(given[0].pixel_file).write_bytes(bytes(Path(given[0].pixel_file).stat().st_size))
    blank = Cases([replace(given[0], digest="")], given.classes, given.image_size)
    assert unlike_training(network, blank).all()


def test_one_patient_barely_shows_in_the_profile(cases):
    whole = likeness.profile(cases)
    without = [likeness.profile(cases.without_patients([case.patient])) for case in cases[:20]]
    assert whole.numel() == 12
    assert np.mean([(each == whole).float().mean() for each in without]) > 0.8
