import math

import numpy as np
import pytest
from scipy.optimize import minimize

from peerward_protocol import codecs
from peerward_protocol.exchange_settings import ExchangeSettings
from peerward_protocol.measures import dot
from peerward_protocol.mixing import mix, model_id
from peerward_protocol.rules import weigh
from tests.protocol.simulator import LAYOUT
from tests.protocol.test_mixing import ramp, round_of

BUFFERS = 8
BASE = ramp(7) + 1


def deltas(count, seed=0):
    draw = np.random.default_rng(seed)
    return list(0.01 * (ramp(13) + draw.standard_normal((count, LAYOUT.size), dtype=np.float32)))


def mixed(changes, samples=None, bases=None, **exchange):
    encoded = [codecs.encode_dense(change) for change in changes]
    samples = samples or [100] * len(changes)
    plan, updates, read = round_of(bases or [BASE] * len(changes), encoded, samples, **exchange)
    mixture = mix(plan, updates, read)
    return mixture.model, [n for n, u in enumerate(updates) if u.author in mixture.clipped]


@pytest.mark.parametrize("sites", [2, 3, 7])
@pytest.mark.parametrize("part", [slice(None), slice(BUFFERS), slice(BUFFERS, None)])
def test_an_outsized_update_counts_for_nothing(sites, part):
    changes = deltas(sites)
    changes[0][part] *= 1e5 if part == slice(BUFFERS) else 1000
    model, clipped = mixed(changes)
    assert clipped == [0]
    np.testing.assert_allclose(model, BASE + np.mean(changes[1:], axis=0), atol=1e-6)


def test_an_outsized_base_counts_for_nothing():
    model, clipped = mixed(deltas(3), bases=[BASE * np.float32(1e20), BASE, BASE + 0.01])
    assert clipped == [0]
    assert np.abs(model - BASE).max() < 0.1


@pytest.mark.parametrize("sites", [2, 3, 19])
@pytest.mark.parametrize("further", [1, 7, 50, 200])
def test_a_site_with_fifty_times_the_data_is_never_clipped_nor_are_the_small_ones(sites, further):
    changes = deltas(sites)
    changes[0] *= further
    assert mixed(changes, [5000] + [100] * (sites - 1))[1] == []


def test_a_site_that_sends_next_to_nothing_gets_no_other_clipped():
    changes = deltas(3)
    changes[0] *= 1e-9
    assert mixed(changes)[1] == []


@pytest.mark.parametrize("seed", range(20))
def test_capped_weights_add_up_and_stay_in_proportion_below_the_cap(seed):
    draw = np.random.default_rng(seed)
    samples = (10 ** draw.uniform(1, 6, draw.integers(2, 9))).astype(int).tolist()
    cap = draw.uniform(1 / len(samples), 1)
    _, updates, _ = round_of([BASE] * len(samples), [b"x"] * len(samples), samples)
    weights = np.array(weigh(ExchangeSettings(max_weight=cap), updates))
    assert weights.sum() == pytest.approx(1)
    assert weights.max() <= cap
    per_case = weights / samples
    assert per_case[weights < cap] == pytest.approx(per_case.max())


def test_the_geometric_median_is_the_point_nearest_to_all():
    changes = deltas(5)
    changes[0] *= 8
    points = np.array(changes, np.float64)[:, BUFFERS:]
    best = minimize(lambda c: np.linalg.norm(points - c @ points, axis=1).sum(), np.ones(5) / 5)
    model, _ = mixed(changes, rule="geometric-median")
    found = (model - BASE)[BUFFERS:]
    assert np.linalg.norm(points - found, axis=1).sum() < 1.01 * best.fun
    assert np.linalg.norm(points - points.mean(0), axis=1).sum() > 1.1 * best.fun


@pytest.mark.parametrize("size", [-1, 5, 50, 1e4, 1e25])
@pytest.mark.parametrize("through", ["delta", "base"])
def test_a_hostile_minority_has_a_bounded_pull_whatever_it_claims(size, through):
    changes = deltas(7)
    honest = np.mean(changes[:5], axis=0)
    bases = [BASE + np.float32(1e-4 * n) for n in range(5)]  # so that theirs has the most votes
    push = np.float32(size) * changes[5]
    changes[5:] = [push if through == "delta" else 0 * push] * 2
    bases += [BASE + push if through == "base" else BASE] * 2
    model, _ = mixed(changes, [100] * 5 + [10**9] * 2, bases, rule="geometric-median")
    assert np.linalg.norm(model - BASE - honest) < np.linalg.norm(changes[0])
    assert (model - BASE)[:BUFFERS].min() >= np.array(changes[:5])[:, :BUFFERS].min()


@pytest.mark.parametrize("hostile", range(7))
def test_a_huge_base_with_a_delta_that_undoes_it_gains_nothing(hostile):
    changes, bases = deltas(7), [BASE] * 7
    changes[hostile] = np.full(LAYOUT.size, 1e20, np.float32)
    bases[hostile] = -changes[hostile]
    model, clipped = mixed(changes, None, bases, rule="geometric-median")
    assert clipped == [hostile]
    assert np.abs(model - BASE).max() < 0.05


def test_copying_an_honest_update_gives_no_say_over_the_buffers():
    changes = deltas(5)
    for copy in 3, 4:
        changes[copy] = np.concatenate([np.full(BUFFERS, -1e20, np.float32), changes[0][BUFFERS:]])
    assert np.abs(mixed(changes, rule="geometric-median")[0] - BASE).max() < 0.05


@pytest.mark.parametrize("key", [{"neighbours": 0.5}, {"patience": 3}, {"only_if_improved": True}])
def test_what_could_leave_the_hostile_in_a_majority_is_refused(key):
    with pytest.raises(ValueError, match=next(iter(key))):
        ExchangeSettings(rule="geometric-median", **key)


def test_the_geometric_median_is_pinned():
    bases = [ramp(7), ramp(11), ramp(7), ramp(7)]
    model, _ = mixed(
        [ramp(13), ramp(17), ramp(19), 3 * ramp(23)], None, bases, rule="geometric-median"
    )
    assert model_id(model) == "4a05e919225c71a6b3c4d68ee937a6f3e920647ed3f8d312fefd1775b200cbb3"


@pytest.mark.parametrize("size", [0, 1, 7, 65_536, 200_001])
def test_the_fixed_order_product_is_right(size):
    one, other = np.random.default_rng(size).standard_normal((2, size), dtype=np.float32)
    exact = math.fsum((one.astype(np.float64) * other).tolist())
    assert dot(one, other) == pytest.approx(exact, rel=1e-12)
