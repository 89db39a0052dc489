"""Deltas as bytes: whole and exact, or the largest few at two bits each.

A sparse delta has four parts. Tensors that are small or are buffers travel whole. Of the rest,
the chosen positions travel as Huffman-coded gaps, and each value as a sign and the choice
between two magnitudes, which are fitted to its tensor.
"""

import zlib
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from peerward_protocol import wire
from peerward_protocol.errors import PeerError
from peerward_protocol.plan import Layout

Vector = NDArray[np.float32]
Positions = NDArray[np.intp]
FLOAT = np.dtype("<f4")

RATIO = 100
SHARES = np.linspace(0.03, 0.01, 21)
SMALL_TENSOR = 2048
LARGEST = 1e30

# Four bytes long, so that a dense delta's values stay aligned when the file is mapped.
_DENSE, _SPARSE = b"PWD1", b"PWS1"
_ESCAPE = 255


@dataclass(frozen=True)
class Delta:
    """`values` at `positions`, and zero elsewhere. With no positions, the whole vector."""

    values: Vector
    positions: Positions | None = None

    @property
    def where(self) -> Positions | slice:
        return slice(None) if self.positions is None else self.positions


def sane(values: Vector) -> bool:
    """Finite, with room to add and subtract. A NaN fails either comparison."""
    return bool(values.min(initial=0) > -LARGEST and values.max(initial=0) < LARGEST)


def encode_dense(delta: Vector) -> bytes:
    return b"".join([_DENSE, delta.astype(FLOAT, copy=False).data])


def encode_sparse(layout: Layout, delta: Vector) -> bytes:
    """Encode, and turn `delta` into the residual: what the encoding left out."""
    whole = _whole_positions(layout)
    exact = delta[whole]
    delta[whole] = 0
    positions = _largest(delta, _affordable(layout, len(whole)))
    chosen = delta[positions]
    magnitudes = np.abs(chosen)
    high = np.zeros(len(chosen), dtype=bool)
    levels = np.zeros((len(layout.tensors), 2), dtype=FLOAT)
    for tensor, (start, end) in enumerate(pairwise(np.searchsorted(positions, _bounds(layout)))):
        if end > start:
            high[start:end], levels[tensor] = _two_levels(magnitudes[start:end])
    codes = np.stack([chosen < 0, high])
    delta[positions] -= _values(layout, positions, codes, levels)
    parts = exact.astype(FLOAT).tobytes(), levels.tobytes(), np.packbits(codes).tobytes()
    return _SPARSE + wire.pack([*parts, _code_positions(positions)])


def decode(layout: Layout, data: bytes | memoryview) -> Delta:
    try:
        if data[:4] == _DENSE:
            delta = Delta(np.frombuffer(data, FLOAT, offset=4).reshape(layout.size))
        elif data[:4] == _SPARSE:
            delta = _decode_sparse(layout, bytes(data[4:]))
        else:
            raise ValueError("unknown codec")
    except (ValueError, zlib.error) as error:
        raise PeerError("an update is malformed") from error
    if not sane(delta.values):
        raise PeerError("an update holds values that are not finite")
    return delta


def _decode_sparse(layout: Layout, data: bytes) -> Delta:
    exact, levels, bits, gaps = wire.unpack(tuple[bytes, bytes, bytes, bytes], data)
    whole, positions = _whole_positions(layout), _decode_positions(gaps, layout.size)
    if len(bits) != (len(positions) + 3) // 4:
        raise ValueError("not one code a position")
    if (np.searchsorted(positions, whole) != np.searchsorted(positions, whole, "right")).any():
        raise ValueError("a position is given twice")
    codes = np.unpackbits(np.frombuffer(bits, np.uint8), count=2 * len(positions)).view(bool)
    table = np.frombuffer(levels, FLOAT).reshape(len(layout.tensors), 2)
    values = _values(layout, positions, codes.reshape(2, len(positions)), table)
    return Delta(
        np.concatenate([np.frombuffer(exact, FLOAT).reshape(len(whole)), values]),
        np.concatenate([whole, positions]),
    )


def _bounds(layout: Layout) -> list[int]:
    return list(accumulate((tensor.size for tensor in layout.tensors), initial=0))


def _whole_positions(layout: Layout) -> Positions:
    """Buffers can have no residual: error feedback would drive their variances negative."""
    spans = [
        np.arange(start, end)
        for tensor, (start, end) in zip(layout.tensors, pairwise(_bounds(layout)), strict=True)
        if tensor.buffer or tensor.size <= SMALL_TENSOR
    ]
    return np.concatenate([np.arange(0), *spans])


def _affordable(layout: Layout, whole: int) -> int:
    """How many values keep the delta `RATIO` times smaller, even if their positions are random.

    Where the whole tensors leave too little for that, learning comes before the ratio.
    """
    spare_bits = 8 * (layout.dense_bytes / RATIO - 4 * whole - 8 * len(layout.tensors) - 256)
    counts = SHARES * (layout.size - whole)
    fits = counts * (2 + np.log2(np.e / SHARES) + 0.1) <= spare_bits
    return int(counts[fits][0] if fits.any() else counts[-1])


def _largest(delta: Vector, count: int) -> Positions:
    """In order. A sample gives a floor that a few more than `count` pass, which is far quicker."""
    if count == 0:
        return np.arange(0)
    sample = np.abs(delta[:: 101 if len(delta) > 1 << 20 else 1])
    floor = np.quantile(sample, max(0.0, 1 - 1.2 * count / len(delta)), method="lower")
    floor = max(floor, np.finfo(np.float32).tiny)
    passed = np.flatnonzero((delta >= floor) | (delta <= -floor))
    if len(passed) <= count:
        return passed
    return np.sort(passed[np.argpartition(np.abs(delta[passed]), -count)[-count:]])


def _two_levels(magnitudes: Vector) -> tuple[NDArray[np.bool], tuple[float, float]]:
    """Split the magnitudes in two groups, each standing for its mean (k-means, briefly)."""
    threshold = float(magnitudes.mean())
    for _ in range(3):
        high = magnitudes > threshold
        if high.all() or not high.any():
            return high, (threshold, threshold)
        levels = float(magnitudes[~high].mean()), float(magnitudes[high].mean())
        threshold = sum(levels) / 2
    return high, levels


def _values(
    layout: Layout, positions: Positions, codes: NDArray[np.bool], levels: Vector
) -> Vector:
    counts = np.diff(np.searchsorted(positions, _bounds(layout)))
    chosen = np.repeat(4 * np.arange(len(counts)), counts) + 2 * codes[0] + codes[1]
    values: Vector = np.concatenate([levels, -levels], axis=1).take(chosen)
    return values


def _code_positions(positions: Positions) -> bytes:
    """A byte a gap, after one escape byte for every 255 positions of a longer one."""
    escapes, rest = np.divmod(np.diff(positions, prepend=-1) - 1, _ESCAPE)
    symbols = np.full(len(positions) + int(escapes.sum()), _ESCAPE, dtype=np.uint8)
    symbols[np.cumsum(escapes + 1) - 1] = rest
    deflate = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return deflate.compress(symbols.data) + deflate.flush()


def _decode_positions(data: bytes, size: int) -> Positions:
    inflate = zlib.decompressobj()
    most = int(SHARES[0] * size) + size // _ESCAPE + 2
    symbols = np.frombuffer(inflate.decompress(data, most), np.uint8)
    chosen = symbols != _ESCAPE
    positions: Positions = (np.cumsum(symbols + chosen, dtype=np.intp) - 1)[chosen]
    if not inflate.eof or (len(positions) and positions[-1] >= size):
        raise ValueError("positions lie outside the model")
    return positions
