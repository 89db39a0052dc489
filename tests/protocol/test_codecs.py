import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peerward_protocol import codecs, wire
from peerward_protocol.errors import PeerError
from peerward_protocol.plan import Layout, Tensor

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)


def layout_of(*sizes, buffers=()):
    return Layout(
        tensors=tuple(
            Tensor(name=f"{number:03}", shape=(size,), buffer=number in buffers)
            for number, size in enumerate(sizes)
        )
    )


def dense(layout, data):
    delta = codecs.decode(layout, data)
    vector = np.zeros(layout.size, np.float32)
    vector[slice(None) if delta.positions is None else delta.positions] = delta.values
    return vector


def normal(size, seed=0):
    return np.random.default_rng(seed).standard_normal(size, dtype=np.float32)


def test_no_compression_is_lossless():
    delta = normal(5000) * np.float32(10) ** np.arange(-30, 20).repeat(100).astype(np.float32)
    assert dense(layout_of(5000), codecs.encode_dense(delta)).tobytes() == delta.tobytes()


@quick
@given(
    sizes=st.lists(st.integers(1, 30_000), min_size=1, max_size=5),
    kind=st.sampled_from(["normal", "zeros", "all equal", "one spike", "tiny"]),
    seed=st.integers(0, 1000),
)
def test_what_is_sent_and_the_residual_add_up_to_the_delta(sizes, kind, seed):
    layout = layout_of(*sizes, buffers={1})
    delta = normal(layout.size, seed)
    delta = {
        "normal": delta,
        "zeros": 0 * delta,
        "all equal": np.sign(delta) / 1000,
        "one spike": delta * (np.arange(layout.size) == layout.size - 1),
        "tiny": delta * np.float32(1e-30),
    }[kind]
    residual = delta.copy()
    data = codecs.encode_sparse(layout, residual)
    assert len(data) <= layout.max_delta_bytes
    tolerance = 1e-6 * np.abs(delta).max()
    np.testing.assert_allclose(dense(layout, data) + residual, delta, rtol=0, atol=tolerance)
    assert not delta.any() or np.abs(residual).sum() < np.abs(delta).sum()


def test_buffers_travel_whole_and_leave_no_residual():
    layout, delta = layout_of(50_000, 9_000, buffers={1}), normal(59_000)
    residual = delta.copy()
    sent = dense(layout, codecs.encode_sparse(layout, residual))
    assert np.array_equal(sent[50_000:], delta[50_000:])
    assert not residual[50_000:].any()


@pytest.mark.parametrize("whole", [0, 5_000, 14_000])
def test_the_largest_values_are_sent_in_a_hundredth_of_the_bytes(whole):
    layout = layout_of(2_000_000, 1_000_000, whole or 1, buffers={2})
    delta = normal(layout.size)
    data = codecs.encode_sparse(layout, delta.copy())
    assert 100 <= layout.dense_bytes / len(data) < 130
    sent, delta = dense(layout, data)[:3_000_000], delta[:3_000_000]
    assert np.abs(delta[sent != 0]).min() >= np.abs(delta[sent == 0]).max()
    assert len(np.unique(sent[:2_000_000])) == 5
    assert np.abs(sent - delta)[sent != 0].mean() < 0.07 * np.abs(delta[sent != 0]).mean()


def test_error_feedback_delivers_in_the_end_what_top_k_keeps_passing_over():
    layout, step = layout_of(10_000), normal(10_000)
    residual, delivered = np.zeros_like(step), np.zeros_like(step)
    for _ in range(600):
        residual += step
        delivered += dense(layout, codecs.encode_sparse(layout, residual))
    assert np.linalg.norm(delivered / 600 - step) < 0.1 * np.linalg.norm(step)


@quick
@given(at=st.integers(0, 400), junk=st.binary(max_size=6), cut=st.integers(0, 6))
def test_a_damaged_delta_is_refused_or_stays_finite_and_in_bounds(at, junk, cut):
    layout = layout_of(8, 20_000)
    data = codecs.encode_sparse(layout, normal(layout.size))
    try:
        delta = codecs.decode(layout, data[:at] + junk + data[at + cut :])
    except PeerError:
        return
    assert np.isfinite(delta.values).all()
    assert len(set(delta.positions)) == len(delta.values)
    assert delta.positions.max() < layout.size


def test_positions_that_unpack_without_end_are_refused():
    bomb = wire.pack([b"", bytes(8), b"", zlib.compress(bytes([255]) * 50_000_000)])
    with pytest.raises(PeerError, match="malformed"):
        codecs.decode(layout_of(20_000), b"PWS1" + bomb)
