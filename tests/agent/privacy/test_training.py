from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats

from peerward_agent.imaging.cases import Cases
from peerward_agent.jobs.first_model import first_network
from peerward_agent.jobs.requests import TrainRound
from peerward_agent.jobs.train import train_round
from peerward_agent.learning import batches
from peerward_agent.learning.privacy import gradients, patient_level, site_level, summary
from peerward_agent.learning.privacy.patient_level import PrivateSteps, train_privately
from peerward_agent.learning.privacy.randomness import noised
from peerward_agent.progress import TimeUp, silent
from peerward_protocol import codecs
from peerward_protocol.noise import Noise, noise_makers, summary_multiplier
from peerward_protocol.plan import Layout, Tensor
from tests.agent.learning.studies import PLAIN, plan_of
from tests.agent.privacy.private import private

CLIP = 0.01
HEAD = {"train": "head", "head": {"batch_norm": "features", "hidden": 8}}
KINDS = {
    "head": HEAD,
    "multi-label head": HEAD | {"task": "multi-label"},
    "lora": {"backbone": "test_vit", "train": "lora"},
    "all": {"size": 64},
    "all of a transformer": {"backbone": "test_vit"},
}


def with_one_of_fifty(cases):
    """Six patients. The first has fifty images, under ids that a spreadsheet has changed."""
    many = [replace(cases[n % 20], patient=("007", "7", "7.0")[n % 3]) for n in range(50)]
    few = [replace(case, patient=f"p{n // 2}") for n, case in enumerate(cases[20:29])]
    few[-1] = replace(few[-1], slices=3)
    return Cases(many + few, cases.classes, cases.image_size)


def flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors])


@pytest.mark.parametrize("kind", KINDS)
def test_removing_any_patient_moves_a_steps_sum_by_no_more_than_the_clip(kind, cases, monkeypatch):
    monkeypatch.setattr(batches, "augment", lambda images, *_: images)
    monkeypatch.setattr(gradients, "VALUES_AT_ONCE", 4000)
    cases, network = (
        with_one_of_fifty(cases),
        first_network(private(**KINDS[kind], privacy={"clip": CLIP})),
    )

    def step(data):
        steps = PrivateSteps(network, data, PLAIN, silent)
        return flat(steps.clipped_sum(steps.patients))

    whole, patients = step(cases), gradients.by_patient(cases)
    assert [len(patient) for patient in patients] == [50, 2, 2, 2, 2, 1]
    for patient in patients:
        rest = cases.select(sorted(set(range(len(cases))) - set(patient.tolist())))
        assert (whole - step(rest)).norm() == pytest.approx(CLIP, rel=1e-3)


def test_a_heads_quick_gradients_are_each_patients_own(cases, monkeypatch):
    monkeypatch.setattr(gradients, "VALUES_AT_ONCE", 4000)
    cases, network = with_one_of_fifty(cases), first_network(private(**HEAD, privacy={"clip": 1e6}))
    steps = PrivateSteps(network, cases, PLAIN, silent)
    quick = flat(steps.clipped_sum(steps.patients))
    network.head.zero_grad()
    for patient in steps.patients:
        logits = network.classify(torch.tensor(steps.features[patient]))
        torch.nn.functional.cross_entropy(logits, torch.tensor(cases.targets[patient])).backward()
    assert torch.allclose(quick, flat(t.grad for t in network.head.parameters()), atol=1e-4)


def test_a_patient_whose_gradient_is_not_a_number_counts_for_nothing(cases):
    steps = PrivateSteps(first_network(private(**HEAD)), cases, PLAIN, silent)
    steps._examples._values[steps.patients[0]] = np.nan
    whole, rest = (flat(steps.clipped_sum(steps.patients[n:])) for n in (0, 1))
    assert (whole - rest).norm() <= 1


def test_every_step_samples_patients_afresh_and_gets_the_noise_that_is_owed(cases, monkeypatch):
    sizes, deviations, clipped_sum = [], [], PrivateSteps.clipped_sum
    monkeypatch.setattr(
        PrivateSteps, "clipped_sum", lambda s, p: sizes.append(len(p)) or clipped_sum(s, p)
    )
    for module in patient_level, summary:
        monkeypatch.setattr(module, "noised", lambda v, d: deviations.append(d) or noised(v, d))
    settings = private(train="head", batch_size=10, local_epochs=50, privacy={"clip": 0.5})
    patients = len(gradients.by_patient(cases))

    def hurry(*_):
        raise TimeUp

    train_privately(first_network(settings), cases, 1, Noise(3, 40, 3, True), PLAIN, hurry)
    assert len(sizes) == 200, "by the published count of 40, and not by the true one"
    assert np.mean(sizes) == pytest.approx(patients / 4, rel=0.12)
    assert np.var(sizes) == pytest.approx(patients * 3 / 16, rel=0.6)
    assert deviations == [summary_multiplier(settings, 40, 3)] + [3 * 0.5] * 2 * 200

    deviations.clear()
    train_privately(first_network(settings), cases, 2, Noise(3, 40, 3, False), PLAIN, silent)
    assert set(deviations) == {1.5}, "the summary is paid for once"


def test_a_summary_that_no_mix_took_in_is_sent_again_unchanged(cases, tmp_path):
    networks = [first_network(private(**HEAD)) for _ in range(2)]
    for number, network in enumerate(networks, start=1):
        noise = Noise(1, 40, 3, first=number == 1)
        train_privately(network, cases, number, noise, PLAIN, silent, kept=tmp_path / "summary")
    sent, again = (flat([n.class_mix, n.centring.running_mean]) for n in networks)
    assert sent.all()
    assert sent.equal(again)


def test_shared_noise_is_refused_where_liars_could_have_two_sums_unmasked():
    most = {n: max(c for c in range(1, n) if noise_makers(shared(c), n)) for n in (3, 4, 7, 19)}
    assert most == {3: 2, 4: 1, 7: 2, 19: 6}


def shared(colluders):
    return private("site", privacy={"secure_aggregation": True, "colluders": colluders}).privacy


def test_noise_is_gaussian_and_no_seed_repeats_it():
    def draw():
        torch.manual_seed(0)
        np.random.seed(0)
        return noised(torch.full((300_000,), 5.0), 2.0).numpy()

    one, other = draw(), draw()
    assert stats.kstest(one, "norm", (5, 2)).pvalue > 1e-7
    assert abs(np.corrcoef(one, other)[0, 1]) < 0.02


@pytest.mark.parametrize("task", ["single-label", "multi-label"])
def test_no_patient_moves_the_summary_by_more_than_one(task, cases, monkeypatch):
    sums = []
    monkeypatch.setattr(summary, "noised", lambda values, _: sums.append(values) or values)
    cases, network = with_one_of_fifty(cases), first_network(private(**HEAD, task=task))
    features = np.random.default_rng(0).normal(1000, 10, (len(cases), network.width)).astype("f4")
    patients = gradients.by_patient(cases)
    for left in [*([p for p in patients if p is not gone] for gone in patients), patients]:
        summary.summarise(network, cases.targets, features, left, len(left), 1.0)
    assert all(0.9 < (sums[-1] - other).norm() <= 1 + 1e-5 for other in sums[:-1])
    shares = np.mean([cases.targets[patient].mean(0) for patient in patients], 0)
    assert np.allclose(network.class_mix[0], np.maximum(shares, summary.RAREST), atol=1e-5)
    assert network.centring(torch.tensor(features)).abs().max() < 0.1


def one_round(settings, cases_file, folder, noise):
    plan = plan_of(settings, folder)
    paths = folder / plan.fixed.id, folder / plan.first_model, None, cases_file
    done = train_round(TrainRound(plan, 1, *paths, frozenset(), 2, folder, noise), silent)
    delta = codecs.decode(plan.layout, (folder / "delta").read_bytes())
    whole = np.zeros(plan.layout.size, np.float32)
    whole[delta.where] = delta.values
    parts = np.split(whole, np.cumsum([tensor.size for tensor in plan.layout.tensors]))
    return done, dict(zip(plan.layout.tensors, parts, strict=False))


@pytest.mark.parametrize(
    ("level", "options", "measured"),
    [
        ("patient", {}, {"class_mix"}),
        ("patient", HEAD, {"class_mix", "case_head.norm.running_mean"}),
        ("site", {}, {"clip_bound"}),
        ("site", HEAD, {"clip_bound"}),
    ],
)
def test_an_update_changes_no_statistic_that_has_no_noise(
    level, options, measured, cases_file, tmp_path
):
    done, parts = one_round(private(level, **options), cases_file, tmp_path, Noise(1, 33, 3, True))
    assert {t.name for t, part in parts.items() if t.buffer and part.any()} == measured
    assert (done.samples, done.loss) == (33, None)


def test_a_private_round_cannot_be_trained_without_its_noise(cases_file, tmp_path):
    with pytest.raises(ValueError, match="not told its noise"):
        one_round(private(), cases_file, tmp_path, None)


LAYOUT = Layout(
    tensors=(Tensor(name="clip_bound", shape=(1,), buffer=True), Tensor(name="w", shape=(40_000,)))
)


def site_update(delta, multiplier, sites=19, level=site_level.LEVEL, **privacy):
    base = np.r_[level, np.zeros(40_000)].astype("f4")
    settings = private("site", privacy=privacy).privacy
    noise = Noise(multiplier, 1, sites, False)
    return site_level.noised_update(settings, LAYOUT, base, np.r_[7, delta].astype("f4"), noise)


@pytest.mark.parametrize("value", [1e-6, 1, 1e30, np.inf, np.nan])
def test_whatever_a_site_trains_is_clipped_before_the_noise(value):
    length = np.linalg.norm(site_update(np.full(40_000, value), 1e-12)[1:])
    expected = min(200 * value, site_level.FIRST_BOUND) if np.isfinite(value) else 0
    assert length == pytest.approx(expected, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize(
    ("privacy", "makers"),
    [
        ({}, 1),
        ({"secure_aggregation": True}, 12),
        ({"secure_aggregation": True, "colluders": 4}, 9),
    ],
)
def test_the_smallest_sum_less_the_colluders_still_holds_the_whole_noise(privacy, makers):
    share = site_update(np.zeros(40_000), 3.0, **privacy)[1:].std()
    whole = 3.0 * 2 * site_level.FIRST_BOUND / (1 - site_level.VOTE_SHARE) ** 0.5
    assert share * makers**0.5 == pytest.approx(whole, rel=0.025)


def test_the_bound_finds_the_sites_median():
    level, lengths = site_level.LEVEL, np.geomspace(0.5, 8, 5)
    for _ in range(70):
        votes = [site_update(np.full(40_000, n / 200), 0.01, 5, level)[0] for n in lengths]
        level += np.mean(votes)
    assert site_level.bound_of(private("site").privacy, level) == pytest.approx(2, rel=0.1)
