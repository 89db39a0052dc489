"""The arithmetic and the secrets of secure aggregation."""

import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from peerward_protocol.errors import PeerwardError
from peerward_protocol.plan import Layout, Tensor
from peerward_protocol.secure import masking, sharing
from peerward_protocol.secure.masking import LARGEST, STEP, GarbageError
from tests.protocol.masked_round import STUDY, MaskedRound

BUFFERS = 64
LAYOUT = Layout(
    tensors=(
        Tensor(name="norm.running_var", shape=(BUFFERS,), buffer=True),
        Tensor(name="weight", shape=(40_001,)),
    )
)
NOISY = {"level": "site", "epsilon": 8}
"""Under which only `LARGEST` limits a delta."""


def deltas(sites, scale=1e-3, seed=0):
    drawn = scale * np.random.default_rng(seed).standard_normal((sites, LAYOUT.size))
    drawn[:, :BUFFERS] = np.abs(drawn[:, :BUFFERS])
    return drawn.astype(np.float32)


def mean_of(round_, sent, dropped=()):
    for place in set(range(len(sent))) - set(dropped):
        round_.send(place, sent[place])
    return round_.unmask()


@pytest.mark.parametrize("rule", ["weighted-mean", "mean"])
@pytest.mark.parametrize("seed", range(6))
def test_the_result_is_the_plain_mean_of_those_that_stayed(rule, seed):
    draw = random.Random(seed)
    samples = [draw.randint(10, 5000) for _ in range(draw.choice([3, 4, 7, 10]))]
    round_, sent = MaskedRound(LAYOUT, samples, exchange={"rule": rule}), deltas(len(samples))
    dropped = draw.sample(range(len(samples)), len(samples) - round_.footing.threshold)
    weights = np.array(samples if rule == "weighted-mean" else [1] * len(samples), float)
    share = np.delete(weights, dropped).sum() / weights.sum()
    weights[dropped] = 0
    exact = np.average(sent.astype(float), axis=0, weights=weights)
    rounding = len(samples) * STEP / 2 / share + np.spacing(np.abs(exact).astype(np.float32))
    assert (np.abs(mean_of(round_, sent, dropped) - exact) <= rounding).all()


def test_steps_of_a_tiny_rate_keep_their_digits_beside_statistics_in_the_thousands():
    sent, samples = deltas(5, scale=1e-5), [40, 900, 15, 20_000, 300]
    sent[:, :BUFFERS] *= 1e9
    round_ = MaskedRound(LAYOUT, samples, training={"learning_rate": 1e-5})
    exact = np.average(sent.astype(float), axis=0, weights=samples)
    error = np.abs(mean_of(round_, sent) - exact)
    assert exact[:BUFFERS].max() > 5000
    assert (error[:BUFFERS] / exact[:BUFFERS]).max() < 1e-7
    assert error[BUFFERS:].max() < 2e-11


@pytest.mark.parametrize("rule", ["weighted-mean", "mean"])
@pytest.mark.parametrize("samples", [[2**53 - 1] * 3, [2**53 - 1, 1, 1], [1] * 3, [7] * 19])
def test_the_largest_values_and_weights_do_not_overflow(samples, rule):
    layout = Layout(tensors=(Tensor(name="weight", shape=(4,)),))
    extreme = np.float32([LARGEST, -LARGEST, 0, 1])
    round_ = MaskedRound(layout, samples, privacy=NOISY, exchange={"rule": rule})
    assert (mean_of(round_, [extreme] * len(samples)) == extreme).all()


def test_a_thousand_sites_leave_room_in_a_word():
    assert (1 + 1e-9) * LARGEST / STEP + 1000 < 2**63


@pytest.mark.parametrize("value", [2 * LARGEST, -1e29, 3e38, np.inf, np.nan])
def test_a_value_that_would_not_fit_is_refused_and_never_wrapped_or_clipped(value):
    (delta,) = deltas(1)
    delta[3] = value
    with pytest.raises(PeerwardError, match=r"update.* sent"):
        MaskedRound(LAYOUT, [10] * 3, privacy=NOISY).send(0, delta)


def test_a_site_holds_back_its_own_update_if_it_is_outsized():
    with pytest.raises(PeerwardError, match="far more than it should"):
        MaskedRound(LAYOUT, [100] * 3).send(0, 1000 * deltas(1)[0])


def looks_uniform(words):
    """By its bytes, each of its bits, its values, and each word against the next."""
    values = (words >> np.uint64(11)) / 2.0**53
    ones = np.unpackbits(words.view(np.uint8)).reshape(-1, 64).sum(axis=0)
    chances = [
        stats.chisquare(np.bincount(words.view(np.uint8), minlength=256)).pvalue,
        stats.chi2.sf((((2.0 * ones - len(words)) ** 2) / len(words)).sum(), 64),
        stats.kstest(values, "uniform").pvalue,
        stats.pearsonr(values[1:], values[:-1]).pvalue,
    ]
    return min(chances) > 1e-6


@pytest.mark.parametrize("delta", [deltas(1)[0], np.full(LAYOUT.size, 0.05, np.float32)])
def test_one_masked_update_is_uniform_even_once_its_own_mask_is_off(delta):
    round_ = MaskedRound(LAYOUT, [10] * 4)
    words, *_ = (round_.send(place, delta) for place in range(4))
    assert looks_uniform(words)
    assert len(np.unique(words)) == len(words)
    assert abs(np.corrcoef(words[:-1].view(np.int64), deltas(1)[0])[0, 1]) < 0.025
    plain = np.rint(deltas(1)[0].astype(float) / STEP).astype(np.int64)
    assert not looks_uniform(plain.view(np.uint64))

    seed = sharing.combine(round_.release().points[next(iter(round_.updates))])
    own = masking._Masks([(masking.derive(seed, "own mask"), False)])
    bare = np.concatenate([own.apply(part.copy()) for part in np.array_split(words, 4)])
    assert looks_uniform(bare)


def test_a_site_that_masks_twice_under_one_offer_gives_no_difference_away():
    round_, (delta,) = MaskedRound(LAYOUT, [10] * 3), deltas(1)
    assert looks_uniform(round_.send(0, delta) - round_.send(0, delta))


def test_a_share_opens_only_for_its_holder_and_only_as_its_dealers():
    round_ = MaskedRound(LAYOUT, [10] * 3)
    a, b, c = round_.keys.values()
    dealing = round_.tally.offers[round_.sites[0].site].body.dealing
    origin = sharing.Origin(round_.sites[0].site, STUDY, 1, "offer")
    assert sharing.is_dealt(dealing, 1, sharing.unseal(b, 1, a.public, origin, dealing))
    assert sharing.unseal(c, 1, a.public, origin, dealing) is None
    assert sharing.unseal(b, 1, c.public, origin, dealing) is None
    others = {"dealer": round_.sites[2].site, "study": "6" * 64, "round": 2, "kind": "seed"}
    for name, other in others.items():
        assert sharing.unseal(b, 1, a.public, replace(origin, **{name: other}), dealing) is None


def test_two_holders_with_one_sealing_key_get_their_shares_under_different_keys():
    round_ = MaskedRound(LAYOUT, [10] * 3)
    (a, b, _), dealer = round_.keys.values(), round_.sites[0]
    origin, holders = sharing.Origin(dealer.site, STUDY, 1, "seed"), [a.public, b.public, b.public]
    dealing = sharing.deal(dealer, origin, bytes(16), 3, holders, round_.nonce())
    swapped = dealing.model_copy(update={"shares": [dealing.shares[i] for i in (0, 2, 1)]})
    assert sharing.unseal(b, 1, a.public, origin, dealing)
    assert sharing.unseal(b, 1, a.public, origin, swapped) is None


def flip_a_bit(words):
    words[777] ^= np.uint64(1)
    return words


def add(values, where):
    """As a broken site would before masking, so that the sum of the words is still right."""

    def tamper(words):
        extra = np.full(len(words[where]), round(values / STEP), np.int64).view(np.uint64)
        words[where] += extra
        words[-1:] += extra.sum(keepdims=True)
        return words

    return tamper


@pytest.mark.parametrize(
    ("tamper", "reason"),
    [
        (flip_a_bit, "do not cancel"),
        (np.zeros_like, "do not cancel"),
        (lambda words: words[:-1], "size"),
        (add(5, slice(BUFFERS, -1)), "larger"),
        (add(-5, slice(0, 1)), "variance"),
    ],
)
def test_garbage_is_found(tamper, reason):
    round_, sent = MaskedRound(LAYOUT, [50] * 3, base=np.ones(LAYOUT.size, np.float32)), deltas(3)
    round_.send(0, sent[0], tamper)
    with pytest.raises(GarbageError, match=reason):
        mean_of(round_, sent, dropped=[0])


def test_memory_does_not_grow_with_the_number_of_sites():
    layout = Layout(tensors=(Tensor(name="weight", shape=(1 << 20,)),))
    round_, delta = MaskedRound(layout, [10] * 7), np.zeros(layout.size, np.float32)
    for place in range(5):
        round_.send(place, delta)
    pieces = round_.mask(5, delta)[1]
    tracemalloc.start()
    assert sum(piece.nbytes for piece in pieces) == layout.masked_bytes
    masking_peak = tracemalloc.get_traced_memory()[1]
    assert not round_.unmask().any()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert masking_peak < 1 << 20
    assert peak < layout.dense_bytes + (3 << 20)
