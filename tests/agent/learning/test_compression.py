import numpy as np
import pytest
import torch

from peerward_agent.learning import compression
from peerward_protocol import codecs, wire
from peerward_protocol.errors import PeerError
from peerward_protocol.low_rank import MOST_RANK, Matrix, Product
from peerward_protocol.measures import Reader
from peerward_protocol.mixing import mix
from peerward_protocol.plan import Layout, Tensor
from tests.protocol.test_mixing import BASES, LAYOUT, round_of

SHAPES = {"bias": (768,), "conv": (96, 64, 3, 3), "long": (3072,), "wide": (768, 3072)}
LARGE = Layout(tensors=tuple(Tensor(name=name, shape=shape) for name, shape in SHAPES.items()))


def normal(size, seed=0):
    return np.random.default_rng(seed).standard_normal(size, np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_sifting_finds_the_values_that_a_full_search_would(seed):
    delta = normal(LARGE.size, seed)
    delta[:768] *= 1000  # these travel whole, and must not raise the floor
    sifted, _ = compression.sparse(LARGE, torch.tensor(delta))
    assert sifted == codecs.encode_sparse(LARGE, delta)


@pytest.mark.parametrize("compress", [compression.sparse, compression.low_rank])
@pytest.mark.parametrize("scale", [0, 1e-12, 1, 1e12])
def test_what_is_sent_and_what_is_left_add_up_to_the_delta(compress, scale):
    delta = normal(LARGE.size) * np.float32(scale)
    data, left_out = compress(LARGE, torch.tensor(delta))
    sent = codecs.decode(LARGE, data)
    assert len(data) < LARGE.dense_bytes / 100
    np.testing.assert_allclose(sent.spread(LARGE.size) + left_out, delta, atol=1e-5 * scale)
    expected = np.square(sent.spread(LARGE.size), dtype=np.float64).sum()
    assert Reader(LARGE, bytes).square(sent) == pytest.approx(expected, rel=1e-5, abs=0)


def test_a_change_of_low_rank_arrives_nearly_whole():
    delta = np.zeros(LARGE.size, np.float32)
    delta[-768 * 3072 :] = (normal((768, 20)) @ normal((20, 3072), 1)).ravel()
    _, left_out = compression.low_rank(LARGE, torch.tensor(delta))
    assert np.square(left_out).sum() < 0.05 * np.square(delta).sum()


def test_a_product_is_exact_even_at_its_limits():
    draw = np.random.default_rng(0)
    left, right = draw.choice(np.int8([-128, -127]), (2, MOST_RANK, 40))
    product = Product(Matrix(0, 40, 40), left, right, np.float32(1))
    exact = left.T.astype(np.int64) @ right.astype(np.int64)
    np.testing.assert_array_equal(product.values(np.float32(1)), exact.ravel())
    assert Matrix.of(0, (2**20, 2**20)).rank == MOST_RANK


@pytest.mark.parametrize("rule", ["weighted-mean", "geometric-median"])
def test_low_rank_updates_mix_as_their_values_would_and_an_outsized_one_is_clipped(rule):
    changes = [normal(LAYOUT.size, 9) + 0.3 * normal(LAYOUT.size, seed) for seed in range(3)]
    changes[2][-3000:] *= 1000
    coded = [compression.low_rank(LAYOUT, torch.tensor(change))[0] for change in changes]
    dense = [codecs.encode_dense(codecs.decode(LAYOUT, data).spread(LAYOUT.size)) for data in coded]
    ours, theirs = (mix(*round_of(BASES, deltas, rule=rule)) for deltas in (coded, dense))
    np.testing.assert_allclose(ours.model, theirs.model, atol=1e-4)
    assert ours.clipped == theirs.clipped
    assert len(ours.clipped) == 1


def test_a_damaged_low_rank_delta_is_refused():
    data, _ = compression.low_rank(LARGE, torch.tensor(normal(LARGE.size)))
    exact, scales, factors = wire.unpack(tuple[bytes, bytes, bytes], data[4:])
    for parts in (
        [exact[4:], scales, factors],
        [exact, scales[4:], factors],
        [exact, np.float32([np.nan, 1, 1]).tobytes(), factors],
        [exact, np.float32([1, -1e25, 1]).tobytes(), factors],
        [exact, scales, factors[:-9]],
        [exact, scales, b""],
    ):
        with pytest.raises(PeerError):
            codecs.decode(LARGE, data[:4] + wire.pack(parts))
