import numpy as np
import pytest

from peerward_agent.imaging.cases import Cases
from peerward_agent.imaging.source import DataSource
from peerward_agent.imaging.synthetic import CLASSES, write_site
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.ingest import ingest
from peerward_agent.learning.hardware import find_hardware
from peerward_agent.learning.maps.attention import attention
from peerward_agent.learning.trainer import train
from peerward_agent.progress import silent
from peerward_agent.recipes import recipe_names, with_recipe
from peerward_protocol.settings import StudySettings

HEAD_SIZES = {
    "standard": 4 * 3456 + 3457 * 128 + 129 * 3,
    "private": 384 + 385 * 3,
    "p2p-vit": 4 * 768 + 769 * 11 + 4 * 11 + 12 * 3,
    "ct-vgg16": 513 * 128 + 129 * 3,
    "six-diseases": 1665 * 512 + 513 * 3,
    "ct-prognosis": 1025 * 3,
    "pneumothorax": 2049 * 3,
}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    counts = {"normal": 1, "pneumonia": 1}
    return write_site(tmp_path_factory.mktemp("two"), counts, 0, 0, file_format="png")


@pytest.mark.parametrize("recipe", recipe_names())
def test_a_recipes_own_architecture_takes_a_step_and_is_explained(recipe, table, tmp_path):
    keys = {"name": "s", "classes": CLASSES, "recipe": recipe, "model": {"pretrained": False}}
    settings = StudySettings(**with_recipe(keys | {"training": {"local_epochs": 1}}))
    ingest(DataSource(path=table), settings, tmp_path, tmp_path / "cases", silent, workers=1)
    cases, network, hardware = (
        Cases.load(tmp_path / "cases"),
        first_network(settings),
        find_hardware(),
    )
    head = [tensor for tensor in network.layout.tensors if tensor.name.startswith("case_head.")]
    assert sum(tensor.size for tensor in head) == HEAD_SIZES[recipe]

    network.to(hardware.device)
    before = network.head.out.weight.detach().clone()
    assert np.isfinite(train(network, cases, settings, range(1, 2), hardware, silent).loss)
    assert not network.head.out.weight.equal(before)
    found = attention(network, cases, 0, hardware.device)
    assert found.method == ("attention rollout" if "vit" in settings.model.backbone else "Grad-CAM")
    assert np.isfinite(found.slices[0].values).all()
