"""Deltas as bytes: whole and exact, the largest few at two bits each, or of low rank.

In the last two, tensors that are small or are buffers travel whole. Of the rest, a sparse delta
has the chosen positions as Huffman-coded gaps, and each value as a sign and the choice between two
magnitudes, which are fitted to its tensor. A low-rank one has each tensor's scale and factors.
"""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from peerward_protocol import wire
from peerward_protocol.deltas import FLOAT, LARGEST, Delta, Positions, Vector, sane
from peerward_protocol.errors import PeerError
from peerward_protocol.low_rank import LARGEST_SUM, Matrix, Product
from peerward_protocol.plan import Layout, Tensor

RATIO = 100
SHARES = np.linspace(0.03, 0.01, 21)
SMALL_TENSOR = 2048

# Four bytes long, so that a dense delta's values stay aligned when the file is mapped.
_DENSE, _SPARSE, _LOW_RANK = b"PWD1", b"PWS1", b"PWL1"
_ESCAPE = 255


def encode_dense(delta: Vector) -> bytes:
    return b"".join([_DENSE, delta.astype(FLOAT, copy=False).data])


def encode_sparse(layout: Layout, delta: Vector, among: Positions | None = None) -> bytes:
    """Encode, and turn `delta` into the residual: what the encoding left out.

    `among` are ascending positions that hold the largest values, if the caller has sifted them.
    """
    exact = _take_whole(layout, delta)
    positions = np.flatnonzero(delta) if among is None else among[delta[among] != 0]
    if (spare := len(positions) - affordable(layout)) > 0:
        smallest = np.argpartition(np.abs(delta[positions]), spare - 1)[:spare]
        positions = np.delete(positions, smallest)
    chosen = delta[positions]
    magnitudes = np.abs(chosen)
    high = np.zeros(len(chosen), dtype=bool)
    levels = np.zeros((len(layout.tensors), 2), dtype=FLOAT)
    for tensor, (start, end) in enumerate(pairwise(np.searchsorted(positions, _bounds(layout)))):
        if end > start:
            high[start:end], levels[tensor] = _two_levels(magnitudes[start:end])
    codes = np.stack([chosen < 0, high])
    delta[positions] -= _values(layout, positions, codes, levels)
    parts = exact, levels.tobytes(), np.packbits(codes).tobytes()
    return _SPARSE + wire.pack([*parts, _code_positions(positions)])


def encode_low_rank(layout: Layout, delta: Vector, products: Sequence[Product]) -> bytes:
    """Given a product for each of `matrices`, which the caller has taken out of `delta`."""
    scales = np.array([product.scale for product in products], FLOAT).tobytes()
    factors = b"".join(side.tobytes() for p in products for side in (p.left, p.right))
    return _LOW_RANK + wire.pack([_take_whole(layout, delta), scales, _huffman(factors)])


def matrices(layout: Layout) -> list[Matrix]:
    placed = zip(layout.tensors, _bounds(layout), strict=False)
    return [Matrix.of(start, tensor.shape) for tensor, start in placed if not _whole(tensor)]


def decode(layout: Layout, data: bytes | memoryview) -> Delta:
    try:
        if data[:4] == _DENSE:
            delta = Delta(np.frombuffer(data, FLOAT, offset=4).reshape(layout.size))
        elif data[:4] == _SPARSE:
            delta = _decode_sparse(layout, bytes(data[4:]))
        elif data[:4] == _LOW_RANK:
            delta = _decode_low_rank(layout, bytes(data[4:]))
        else:
            raise ValueError("unknown codec")
    except (ValueError, zlib.error) as error:
        raise PeerError("an update is malformed") from error
    if not sane(delta.values) or not all(
        abs(product.scale) < LARGEST / LARGEST_SUM for product in delta.products
    ):
        raise PeerError("an update holds values that are not finite")
    return delta


def _decode_sparse(layout: Layout, data: bytes) -> Delta:
    exact, levels, bits, gaps = wire.unpack(tuple[bytes, bytes, bytes, bytes], data)
    whole, positions = whole_positions(layout), _decode_positions(gaps, layout.size)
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


def _decode_low_rank(layout: Layout, data: bytes) -> Delta:
    exact, scales, coded = wire.unpack(tuple[bytes, bytes, bytes], data)
    whole, shapes = whole_positions(layout), matrices(layout)
    sizes = [matrix.rank * side for matrix in shapes for side in (matrix.rows, matrix.columns)]
    symbols = _symbols(coded, sum(sizes) + 1).view(np.int8).reshape(sum(sizes))
    factors = iter(np.split(symbols, np.cumsum(sizes, dtype=np.intp)))
    products = tuple(
        Product(m, next(factors).reshape(m.rank, -1), next(factors).reshape(m.rank, -1), scale)
        for m, scale in zip(shapes, np.frombuffer(scales, FLOAT), strict=True)
    )
    return Delta(np.frombuffer(exact, FLOAT).reshape(len(whole)), whole, products)


def _bounds(layout: Layout) -> list[int]:
    return list(accumulate((tensor.size for tensor in layout.tensors), initial=0))


def _whole(tensor: Tensor) -> bool:
    """Buffers can have no residual: error feedback would drive their variances negative."""
    return tensor.buffer or tensor.size <= SMALL_TENSOR


@lru_cache(maxsize=1)
def whole_positions(layout: Layout) -> Positions:
    placed = zip(layout.tensors, pairwise(_bounds(layout)), strict=True)
    return np.concatenate([np.arange(0), *(np.arange(*span) for t, span in placed if _whole(t))])


def _take_whole(layout: Layout, delta: Vector) -> bytes:
    whole = whole_positions(layout)
    exact = delta[whole].astype(FLOAT).tobytes()
    delta[whole] = 0
    return exact


def affordable(layout: Layout) -> int:
    """How many values keep the delta `RATIO` times smaller, even if their positions are random.

    Where the whole tensors leave too little for that, learning comes before the ratio.
    """
    whole = len(whole_positions(layout))
    spare_bits = 8 * (layout.dense_bytes / RATIO - 4 * whole - 8 * len(layout.tensors) - 256)
    counts = SHARES * (layout.size - whole)
    fits = counts * (2 + np.log2(np.e / SHARES) + 0.1) <= spare_bits
    return int(counts[fits][0] if fits.any() else counts[-1])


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
    return _huffman(symbols.data)


def _decode_positions(data: bytes, size: int) -> Positions:
    symbols = _symbols(data, int(SHARES[0] * size) + size // _ESCAPE + 2)
    chosen = symbols != _ESCAPE
    positions: Positions = (np.cumsum(symbols + chosen, dtype=np.intp) - 1)[chosen]
    if len(positions) and positions[-1] >= size:
        raise ValueError("positions lie outside the model")
    return positions


def _huffman(symbols: bytes | memoryview) -> bytes:
    deflate = zlib.compressobj(strategy=zlib.Z_HUFFMAN_ONLY)
    return deflate.compress(symbols) + deflate.flush()


def _symbols(data: bytes, most: int) -> NDArray[np.uint8]:
    inflate = zlib.decompressobj()
    symbols = np.frombuffer(inflate.decompress(data, most), np.uint8)
    if not inflate.eof:
        raise ValueError("too many symbols, or cut short")
    return symbols
