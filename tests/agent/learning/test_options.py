import dataclasses
import itertools
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from sklearn.metrics import roc_auc_score

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.requests import TrainRound
from peerward_agent.jobs.train import train_apart, train_round
from peerward_agent.learning.features import Features
from peerward_agent.learning.head import RunningNorm
from peerward_agent.learning.inference import probabilities
from peerward_agent.learning.network import Network
from peerward_agent.learning.rates import rectification
from peerward_agent.learning.smote import oversample
from peerward_agent.learning.trainer import train
from peerward_agent.progress import TimeUp, silent
from peerward_agent.store.blobs import Blobs
from peerward_protocol import codecs
from peerward_protocol.deltas import FLOAT
from peerward_protocol.errors import InputError, PeerwardError
from peerward_protocol.exchange_settings import ExchangeSettings
from tests.agent.learning.studies import PLAIN, plan_of, study

DEEP_HEAD = {"batch_norm": "both", "hidden": 11, "dropout": 0.1, "scaling": "min-max"}
TEXTURE = {"reads": "texture", "batch_norm": "running"}
FIRST = range(1, 2)


def passes_of(network):
    """Grows by the number of images in each pass through the backbone."""
    sizes, forward = [], network.image_features
    network.image_features = lambda images: sizes.append(len(images)) or forward(images)
    return sizes


def out_of_time(step, done, total):
    raise TimeUp


def as_volumes(cases, slices):
    stacks = (dataclasses.replace(case, slices=slices) for case in cases if case.row < 20)
    return Cases(stacks, cases.classes, cases.image_size)


@pytest.mark.parametrize(
    "settings",
    [
        study(train="head", head=DEEP_HEAD, optimiser="adam", smote=True),
        study("test_vit", train="head", head={"reads": "blocks"}),
        study("test_vit", train="head", head=TEXTURE, label_smoothing=0.1),
        study(train="lora", head=DEEP_HEAD, optimiser="radam"),
        study("test_vit", train="lora", proximal=0.1),
    ],
)
def test_only_trained_tensors_travel_and_they_rebuild_the_model(settings, cases):
    network = first_network(settings)
    fixed = {name: values.copy() for name, values in network.fixed().items()}
    before = network.vector()
    train(network, cases, settings, FIRST, PLAIN, silent)
    assert (network.vector() != before).mean() > 0.1
    assert network.layout.size < sum(values.size for values in fixed.values()) / 5

    other = Network(settings)
    other.load_tensors(fixed)
    other.load_vector(network.vector())
    images, slices = torch.rand(4, 1, 64, 64), np.ones(4, np.int64)
    for each in network, other:
        each.module.eval()
    assert torch.equal(network.logits(images, slices), other.logits(images, slices))


def test_adapters_start_as_no_change_and_then_move_the_features(cases):
    settings, images = study("test_vit", train="lora"), torch.rand(2, 1, 64, 64)
    adapted, plain = first_network(settings), first_network(study("test_vit"))
    assert torch.equal(adapted.image_features(images), plain.image_features(images))
    train(adapted, cases, settings, FIRST, PLAIN, silent)
    assert not torch.allclose(adapted.image_features(images), plain.image_features(images))


def test_texture_is_the_spread_of_all_patches_and_of_the_middle_ones():
    network = first_network(study("test_vit", size=128, train="head", head=TEXTURE))
    images = torch.rand(2, 1, 128, 128)
    network.module.eval()
    tokens = network.backbone.forward_features(network.inputs(images))
    patches = tokens[:, 1:].unflatten(1, (8, 8))
    parts = network.image_features(images).unflatten(1, (9, -1))
    for part, region in (4, patches), (5, patches[:, 2:6, 2:6]):
        torch.testing.assert_close(
            parts[:, part], region.std((1, 2), correction=0), atol=1e-3, rtol=0
        )
    torch.testing.assert_close(parts[:, 8], tokens[:, 0])


def test_running_statistics_start_at_the_first_batch_and_leave_a_sites_offset_in():
    torch.manual_seed(0)
    norm, features = RunningNorm(3), 50 + 4 * torch.randn(256, 3)
    first = norm(features).detach()
    np.testing.assert_allclose([first.mean(), first.std()], [0, 1], atol=0.01)
    elsewhere = norm(features + 4).detach()
    assert elsewhere.mean() > 0.8
    assert torch.equal(elsewhere, norm.eval()(features + 4))


def test_at_a_low_rate_what_is_learned_is_not_drowned_by_the_first_head(cases, tmp_path):
    torch.manual_seed(0)
    file = str(tmp_path / "weights.safetensors")
    safetensors.torch.save_file(timm.create_model("test_resnet").state_dict(), file)
    for seed in range(3):
        head = {"batch_norm": "running"}
        settings = study(pretrained=file, train="head", head=head, learning_rate=1e-5, seed=seed)
        chances = probabilities(train_apart(settings, cases, silent), cases, False, PLAIN, silent)
        assert roc_auc_score(cases.targets, chances) > 0.75


def test_features_are_computed_once_for_every_head_on_that_backbone(cases):
    settings = study(train="head", head={"batch_norm": "features"})
    network = first_network(settings)
    sizes = passes_of(network)
    for number in 1, 2:
        train(network, cases, settings, range(number, number + 1), PLAIN, silent)
    chances = probabilities(network, cases, False, PLAIN, silent)
    assert sum(sizes) == len(cases)
    assert Features(
        first_network(study(train="head", head={"hidden": 4})), cases, PLAIN
    ).ready.all()
    assert len(list(Path(cases[0].pixel_file).parent.glob("features-*"))) == 1

    images, slices = cases.pixels(range(len(cases)))
    direct = network.logits(torch.from_numpy(images)[:, None] / 255, slices).softmax(1)
    np.testing.assert_allclose(chances, direct.detach(), atol=1e-4)


@pytest.mark.parametrize("change", [{"seed": 1}, {"head": {"scaling": "min-max"}}])
def test_another_backbone_or_scaling_does_not_get_those_features(change, cases):
    probabilities(first_network(study(train="head")), cases, False, PLAIN, silent)
    assert not Features(first_network(study(train="head", **change)), cases, PLAIN).ready.any()


def test_damaged_features_are_named(cases):
    network = first_network(study(train="head"))
    probabilities(network, cases[:2], False, PLAIN, silent)
    next(Path(cases[0].pixel_file).parent.glob("features-*")).write_bytes(b"x" * 4096)
    with pytest.raises(PeerwardError, match="damaged"):
        probabilities(network, cases, False, PLAIN, silent)


def test_a_site_out_of_time_trains_on_the_features_it_has_and_goes_on_next_round(cases):
    settings = study(train="head", batch_size=4)
    network = first_network(settings)
    sizes = passes_of(network)
    effort = train(network, cases, settings, FIRST, PLAIN, out_of_time, 6, minimum_patients=10)
    assert sizes == [4, 4, 4]
    assert 10 <= effort.share * len(cases) <= 12
    assert train(network, cases, settings, FIRST, PLAIN, silent).share == 1
    assert sum(sizes) == len(cases)


@pytest.mark.parametrize("mode", ["all", "lora", "head"])
def test_smaller_passes_leave_a_heads_batch_norm_two_volumes(mode, cases):
    settings, volumes = study(train=mode, head=DEEP_HEAD), as_volumes(cases, 3)
    network = first_network(settings)
    sizes = passes_of(network)
    assert train(network, volumes, settings, FIRST, PLAIN, silent, thrift=64).share == 1
    assert set(sizes) == ({3} if mode == "head" else {6})


def test_min_max_scaling_depends_on_no_other_image():
    network, images = first_network(study(head={"scaling": "min-max"})), torch.rand(3, 1, 64, 64)
    network.module.eval()
    features = network.image_features(images)
    assert features.amin(1).tolist() == [0] * 3
    assert features.amax(1).tolist() == [1] * 3
    torch.testing.assert_close(network.image_features(images[:1]), features[:1])


def test_smote_fills_each_class_from_its_own_cases_and_leaves_a_lone_one():
    counts, rng = (20, 8, 2, 1, 0), np.random.default_rng(0)
    targets = np.eye(5, dtype=np.float32).repeat(counts, axis=0)
    features = (10 * targets.argmax(1)[:, None] + rng.random((31, 4))).astype(np.float32)
    more, labels = oversample(features, targets, rng)
    assert labels.sum(axis=0).tolist() == [20, 20, 20, 1, 0]
    np.testing.assert_array_equal(more[:31], features)
    assert (more // 10 == labels.argmax(1)[:, None]).all()
    assert len(np.unique(more, axis=0)) == len(more)


def test_the_proximal_term_holds_a_site_near_its_base_but_not_a_model_trained_apart(cases):
    moved, apart = [], []
    for proximal in 0, 100:
        settings = study(train="head", rounds=1, local_epochs=20, proximal=proximal)
        network = first_network(settings)
        start = network.head.out.weight.detach().clone()
        train(network, cases, settings, FIRST, PLAIN, silent)
        moved.append((network.head.out.weight - start).norm().item())
        apart.append(train_apart(settings, cases, silent).vector())
    assert moved[1] < moved[0] / 5
    np.testing.assert_array_equal(*apart)


def test_radam_takes_pytorchs_steps_and_does_not_warm_up_anew_each_round(cases):
    weight = torch.zeros((), dtype=torch.float64, requires_grad=True)
    optimiser, places = torch.optim.RAdam([weight], lr=1), []
    for _ in range(200):
        weight.grad = -torch.ones_like(weight)
        optimiser.step()
        places.append(weight.item())
    expected = [rectification(step) for step in range(6, 201)]
    np.testing.assert_allclose(np.diff(places)[4:], expected, rtol=1e-4)

    settings, moved = study(train="head", optimiser="radam", rounds=1000), []
    for number in 1, 100:
        network = first_network(settings)
        start = network.head.out.weight.detach().clone()
        train(network, cases, settings, range(number, number + 1), PLAIN, silent)
        moved.append((network.head.out.weight - start).norm().item())
    assert moved[1] > 5 * moved[0]


@pytest.fixture
def rounds(cases, cases_file, tmp_path):
    """Two rounds from one base: the layout, and each round's delta and residual file."""
    folders = (tmp_path / str(number) for number in itertools.count())

    def rounds(compression, **options):
        exchange = ExchangeSettings(compression=compression)
        settings = study(**options).model_copy(update={"exchange": exchange})
        plan = plan_of(settings, tmp_path)
        deltas, residuals = [], [None]
        for number in 1, 2:
            (folder := next(folders)).mkdir()
            files = tmp_path / plan.fixed.id, tmp_path / plan.first_model, residuals[-1], cases_file
            done = train_round(TrainRound(plan, number, *files, frozenset(), 10, folder), silent)
            assert done.samples == len(cases.part("train"))
            sent = codecs.decode(plan.layout, (folder / "delta").read_bytes())
            deltas.append(sent.spread(plan.layout.size))
            residuals.append(next(folder.glob("residual"), None))
        return plan.layout, deltas, residuals[1:]

    return rounds


def test_gentle_fine_tuning_travels_at_low_rank_and_loses_nothing_for_good(rounds):
    _, whole, _ = rounds("none", learning_rate=1e-4)
    _, sent, residuals = rounds("auto", learning_rate=1e-4)
    assert (sent[0] != 0).mean() > 0.2
    assert 0 < np.linalg.norm(whole[0] - sent[0]) < np.linalg.norm(whole[0])
    np.testing.assert_allclose(sum(sent) + np.fromfile(residuals[1], FLOAT), sum(whole), atol=1e-6)


def test_outer_momentum_adds_to_weights_only_and_compression_loses_none_of_it(rounds):
    layout, plain, residuals = rounds("none")
    assert residuals == [None, None]
    learned = np.concatenate([np.full(t.size, not t.buffer) for t in layout.tensors])
    _, pushed, _ = rounds("none", outer_momentum=0.5)
    np.testing.assert_array_equal(pushed[0], plain[0])
    np.testing.assert_allclose(pushed[1], plain[1] + 0.5 * plain[0] * learned, atol=1e-7)

    _, sparse, residuals = rounds("auto", outer_momentum=0.5)
    left_out = np.fromfile(residuals[1], FLOAT)[layout.size :]
    assert (sparse[1] == 0).mean() > 0.5
    np.testing.assert_allclose(sum(sparse) + left_out, sum(pushed), atol=1e-6)


def test_a_head_travels_whole_and_made_up_cases_are_not_counted(rounds):
    _, deltas, residuals = rounds("auto", train="head", head={"hidden": 64}, smote=True)
    assert residuals == [None, None]
    assert (deltas[0] != 0).mean() > 0.2


def test_a_backbone_that_does_not_suit_an_option_is_refused():
    with pytest.raises(InputError, match="needs a plain vision transformer"):
        Network(study(head={"reads": "blocks"}))
    settings = study(train="lora")
    model = settings.model.model_copy(update={"lora_rank": 256})
    with pytest.raises(InputError, match="adapters of rank 256"):
        Network(settings.model_copy(update={"model": model}))


def test_an_outdated_residual_is_overwritten_and_the_needed_one_kept(cases_file, tmp_path):
    blobs, plan = Blobs(tmp_path / "blobs"), plan_of(study(), tmp_path)
    needed, *outdated = (blobs.residual(name) for name in "abc")
    for value, path in enumerate([needed, *outdated]):
        np.full(plan.layout.size, value, FLOAT).tofile(path)
    files = tmp_path / plan.fixed.id, tmp_path / plan.first_model, needed, cases_file
    for name in "fresh", "reused":
        (tmp_path / name).mkdir()
        if name == "reused":
            blobs.reuse_residual(needed, tmp_path / name / "residual")
        train_round(TrainRound(plan, 2, *files, frozenset(), 10, tmp_path / name), silent)
    assert list((tmp_path / "blobs").iterdir()) == [needed]
    assert (tmp_path / "reused/residual").read_bytes() == (tmp_path / "fresh/residual").read_bytes()
