import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from torch.overrides import TorchFunctionMode

from peerward_agent.imaging.synthetic import CLASSES
from peerward_agent.jobs.first_model import first_network, make_first_model
from peerward_agent.jobs.requests import MakeFirstModel
from peerward_agent.learning import batches
from peerward_agent.learning.class_mix import MOST_REPEATS, ClassMix
from peerward_agent.learning.hardware import Hardware, find_hardware
from peerward_agent.learning.inference import probabilities
from peerward_agent.learning.network import Network
from peerward_agent.learning.rates import parameter_groups
from peerward_agent.learning.trainer import train
from peerward_agent.progress import silent
from peerward_protocol.errors import InputError, PeerwardError
from tests.agent.learning.studies import PLAIN, study


def one_hot(*counts):
    return np.eye(len(counts), dtype=np.float32).repeat(counts, axis=0)


@pytest.mark.parametrize(
    "backbone",
    [
        "test_resnet",
        "test_vit",
        "test_convnext",
        "test_efficientnet",
        "test_nfnet",
        "mobilenetv3_small_050",
        "test_mambaout",
        "levit_128s",
    ],
)
def test_a_backbone_trains_and_another_site_rebuilds_it_exactly(backbone, cases):
    settings, hardware = study(backbone, rounds=1, batch_size=4), find_hardware()
    network = first_network(settings)
    fixed, before, few = network.fixed(), network.vector(), cases[:8]
    network.to(hardware.device)
    train(network, few, settings, range(1, 2), hardware, silent)
    assert (network.vector() != before).mean() > 0.5

    other = Network(settings)
    other.load_tensors(fixed)
    other.to(hardware.device)
    other.load_vector(network.vector())
    both = [probabilities(each, few, False, hardware, silent) for each in (network, other)]
    np.testing.assert_array_equal(*both)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16, torch.float16])
def test_training_lowers_the_loss_at_every_precision(precision, cases):
    settings, hardware = study(rounds=8, learning_rate=5e-3), Hardware(PLAIN.device, precision)
    cases = cases[:12]
    network = first_network(settings)
    first = train(network, cases, settings, range(1, 2), hardware, silent).loss
    assert train(network, cases, settings, range(2, 9), hardware, silent).loss < 0.9 * first


def test_only_early_layers_with_large_weights_get_a_higher_rate():
    layers = torch.nn.Sequential(*(torch.nn.Linear(10, 10) for _ in range(13)))
    for layer, size in zip(layers, [0.02, 0.12, 3.0, *[3.0] * 10], strict=True):
        torch.nn.init.constant_(layer.weight, size)
    boosts = {id(p): group["boost"] for group in parameter_groups(layers) for p in group["params"]}
    assert [boosts[id(layer.weight)] for layer in layers] == [1, 2, 4, *[1] * 10]
    assert {boosts[id(layer.bias)] for layer in layers} == {1}


def test_divergence_is_an_error_and_not_an_update(cases):
    network = first_network(study())
    network.load_vector(network.vector() * np.float32("nan"))
    with pytest.raises(PeerwardError, match="diverged"):
        train(network, cases, study(), range(1, 2), PLAIN, silent)


def test_weights_come_from_a_file_and_the_head_is_new(tmp_path):
    source = timm.create_model("test_resnet").state_dict()
    safetensors.torch.save_file(source, tmp_path / "start.safetensors")
    module = first_network(study(pretrained=str(tmp_path / "start.safetensors"))).module
    assert torch.equal(module.conv1[0].weight, source["conv1.0.weight"])
    assert module.case_head.out.out_features == len(CLASSES)
    with pytest.raises(InputError, match="does not hold weights for test_vit"):
        first_network(study("test_vit", str(tmp_path / "start.safetensors")))


def test_a_site_with_no_internet_is_told_which_file_to_bring(monkeypatch):
    def offline(*_, **__):
        raise OSError("No route to host")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(InputError, match=r"timm/resnet18\.a1_in1k/resolve/main/model\.safetensors"):
        first_network(study("resnet18.a1_in1k", pretrained=True))


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (study("resnet18.a1_in1kk"), 'Did you mean "resnet18.a1_in1k"'),
        (study("densnet121"), 'Did you mean "densenet121"'),
        (study("inception_v3", size=32), "cannot take images of 32 pixels"),
    ],
)
def test_a_network_that_cannot_work_is_refused_with_its_cause(settings, said, tmp_path):
    with pytest.raises(InputError, match=said):
        make_first_model(MakeFirstModel(settings, tmp_path), silent)


def test_an_epoch_evens_out_the_classes_without_wearing_rare_cases_out():
    rng = np.random.default_rng(0)
    for counts, drawn in [((552, 99, 57), [236] * 3), ((700, 2, 0, 98), [392, 16, 0, 392])]:
        targets = one_hot(*counts)
        mix = ClassMix(targets, multi_label=False)
        epochs = [mix.epoch(rng) for _ in range(50)]
        np.testing.assert_allclose(
            targets[np.array(epochs)].sum(axis=1).mean(axis=0), drawn, atol=3
        )
        assert max(np.bincount(epoch).max() for epoch in epochs) <= MOST_REPEATS
        np.testing.assert_allclose(np.exp(mix.adjustment) * len(targets), drawn, atol=0.02)


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("multi_label", [False, True])
def test_a_model_that_sees_nothing_learns_nothing_of_the_sites_class_mix(multi_label, smoothing):
    targets = one_hot(900, 90, 10)
    mix, rng = ClassMix(targets, multi_label, smoothing), np.random.default_rng(0)
    drawn = torch.from_numpy(targets[np.concatenate([mix.epoch(rng) for _ in range(20)])])
    logits = torch.zeros(3, requires_grad=True)
    adjusted = (logits + torch.from_numpy(mix.adjustment)).expand(len(drawn), 3)
    (mix.loss(adjusted, drawn) / len(drawn)).backward()
    assert logits.grad.abs().max() < 0.003


@pytest.mark.parametrize(("smoothing", "pull"), [(0, 0.25), (0.2, 0.2)])
def test_a_finding_that_is_not_labelled_has_no_gradient(smoothing, pull):
    targets = np.array([[1, np.nan], [0, np.nan]], np.float32)
    logits = torch.zeros(2, 2, requires_grad=True)
    ClassMix(targets, True, smoothing).loss(logits, torch.from_numpy(targets)).backward()
    np.testing.assert_allclose(logits.grad, [[-pull, 0], [pull, 0]], rtol=1e-6)


def test_a_volumes_features_are_averaged_before_a_head_that_is_not_linear():
    network, images = first_network(study(head={"hidden": 16})), torch.rand(5, 1, 64, 64)
    module = network.module.eval()
    inputs = (images - module.input_mean) / module.input_std
    features = module.forward_head(module.forward_features(inputs), pre_logits=True)
    expected = network.head(torch.stack([features[:2].mean(0), features[2:].mean(0)]))
    torch.testing.assert_close(network.logits(images, np.array([2, 3])), expected)


def test_a_volumes_slices_are_augmented_alike():
    images = torch.rand(1, 1, 32, 32).expand(3, 1, 32, 32)
    moved = batches.augment(
        images, np.array([2, 1]), batches.draw_variations(2, np.random.default_rng(0))
    )
    assert torch.equal(moved[0], moved[1])
    assert not torch.allclose(moved[0], moved[2], atol=0.05)


@pytest.mark.parametrize("options", [{"backbone": "test_vit"}, {"train": "head"}, {"proximal": 1}])
def test_no_step_reads_a_value_back_from_the_device(cases, options):
    """On a GPU, each such read would leave the device idle while the host catches up."""

    class Reads(TorchFunctionMode):
        count = 0

        def __torch_function__(self, func, types, args=(), kwargs=None):
            reading = {"item", "cpu", "numpy", "tolist", "nonzero", "__float__", "__bool__"}
            self.count += func.__name__ in reading
            return func(*args, **kwargs or {})

    settings, counts = study(batch_size=8, label_smoothing=0.1, **options), []
    network = first_network(settings)

    def note(step, done, total):
        counts.extend([reads.count] * (step == "Training"))

    with Reads() as reads:
        train(network, cases, settings, range(1, 2), PLAIN, note)
    assert len(counts) > 3
    assert counts[0] == counts[-1] < reads.count


def test_either_attention_kernel_gives_the_same_features_and_the_choice_is_undone(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    network, images, fused = first_network(study("test_vit")), torch.rand(2, 1, 64, 64), []
    layer = network.backbone.blocks[0].attn
    layer.register_forward_hook(lambda *_: fused.append(layer.fused_attn))
    with Hardware(PLAIN.device, torch.bfloat16).inference():
        rough = network.image_features(images)
    with PLAIN.inference():
        exact = network.image_features(images)
    assert fused == [False, True]
    assert (rough - exact).norm() < 0.03 * exact.norm()
