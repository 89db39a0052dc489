"""How much each update counts. Plain Python floats and exact sums, which no machine varies."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from statistics import median_high

from peerward_protocol.deltas import Delta
from peerward_protocol.exchange_settings import ExchangeSettings
from peerward_protocol.measures import Reader, dot, square
from peerward_protocol.records import Record, Update

Updates = Sequence[Record[Update]]

OUTSIZED = 10
FAR_OUT = 100
MEDIAN_STEPS = 30
BEYOND_CHANCE = 3
"""In standard deviations of the cosine between two random updates."""


def coefficients(
    exchange: ExchangeSettings, updates: Updates, reader: Reader
) -> dict[Record[Update], float]:
    """They add up to one. An update that is missing from them was clipped."""
    if exchange.wary:
        return _geometric_median(exchange, _of_like_size(updates, reader), reader)
    kept = _without_outsized(updates, reader)
    return dict(zip(kept, weigh(exchange, kept), strict=True))


def reference(updates: Collection[Record[Update]]) -> Record[Update]:
    """One with the base that most of them name, and on a tie with the lowest."""
    votes = Counter(update.body.base for update in updates)
    return min(updates, key=lambda update: (-votes[update.body.base], update.body.base))


def weigh(exchange: ExchangeSettings, updates: Updates) -> list[float]:
    """Give every training case the same say, whichever hospital holds it, as far as the cap lets.

    A site can lie about its cases, so by default a wary study gives every site the same.
    """
    cap = exchange.max_weight or (0 if exchange.wary else 1)
    if exchange.rule == "mean" or cap * len(updates) <= 1:
        return [1 / len(updates)] * len(updates)
    counts = [update.body.samples for update in updates]
    share, cases = 1.0, sum(counts)
    for count in sorted(counts, reverse=True)[:-1]:
        if share * count / cases > cap:
            share, cases = share - cap, cases - count
    return [min(cap, share * count / cases) for count in counts]


def _without_outsized(updates: Updates, reader: Reader) -> list[Record[Update]]:
    """Leave out an update whose delta, buffers or base is far larger than most of the others'.

    A site with more cases takes as many times more steps, and may get that much further. Of just
    two updates either could be the odd one, so the gap must be wider.
    """
    split = len({update.body.base for update in updates}) > 1
    sizes = {}
    for update in updates:
        delta = reader.delta(update)
        squares = [reader.square(delta), square(reader.statistics(update, delta))]
        squares += [square(reader.base(update))] if split else []
        sizes[update] = [math.sqrt(part) for part in squares]
    limit = OUTSIZED if len(updates) > 2 else FAR_OUT

    def outsized(update: Record[Update], part: int) -> bool:
        usual = [
            sizes[other][part] * max(1, update.body.samples / other.body.samples)
            for other in updates
            if other != update and sizes[other][part]
        ]
        return bool(usual) and sizes[update][part] > limit * median_high(usual)

    kept = [u for u in updates if not any(outsized(u, part) for part in range(len(sizes[u])))]
    return kept or list(updates)


def _of_like_size(updates: Updates, reader: Reader) -> Updates:
    """A huge base and a delta that undoes it would round every honest value away."""
    bases = {update.body.base: update for update in reversed(updates)}
    of_base = {base: _length(reader, Delta(reader.base(u))) for base, u in bases.items()}
    sizes = [of_base[u.body.base] + _length(reader, reader.delta(u)) for u in updates]
    limit = FAR_OUT * median_high(sizes)
    return [update for update, size in zip(updates, sizes, strict=True) if size <= limit]


def _length(reader: Reader, delta: Delta) -> float:
    return math.sqrt(reader.square(delta))


def _geometric_median(
    exchange: ExchangeSettings, updates: Updates, reader: Reader
) -> dict[Record[Update], float]:
    """The point nearest to all the trained models, however far some are (Weiszfeld's steps).

    It works from the distances between them alone, so a lie about a base is just more distance.
    """
    squares = _squared_distances(updates, reader)
    contrary = _contrary(updates, squares, reader)
    # How far each must reach to take in a majority. The far ones would drown the sums below.
    reach = [sorted(row)[len(row) // 2] for row in squares]
    kept = [k for k in range(len(updates)) if reach[k] <= FAR_OUT**2 * min(reach)]
    squares = [[squares[j][k] for k in kept] for j in kept]
    shares = weights = weigh(exchange, [updates[k] for k in kept])
    for _ in range(MEDIAN_STEPS if min(reach) else 0):
        pulls = [_weighted(shares, row) for row in squares]
        spread = _weighted(shares, pulls) / 2
        distances = [math.sqrt(max(pull - spread, 1e-6 * min(reach))) for pull in pulls]
        shares = [weight / distance for weight, distance in zip(weights, distances, strict=True)]
        shares = _adding_to_one(shares)
    agreeing = {
        updates[k]: share for k, share in zip(kept, shares, strict=True) if k not in contrary
    }
    return dict(zip(agreeing, _adding_to_one([*agreeing.values()]), strict=True))


def _contrary(updates: Updates, squares: list[list[float]], reader: Reader) -> set[int]:
    """The updates that point against most of the others, if those are a minority.

    Among millions of weights, updates are nearly at right angles, so a reversed one is hardly
    further from the median than the rest. The sign of the small remainder still tells.
    """
    origin, places = reference(updates), range(len(updates))
    lengths = [reader.square(reader.change(update, origin)) for update in updates]
    chance = BEYOND_CHANCE / math.sqrt(reader.layout.size)

    def opposed(j: int, k: int) -> bool:
        product = (lengths[j] + lengths[k] - squares[j][k]) / 2
        return product < -chance * math.sqrt(lengths[j] * lengths[k])

    against = [sum(opposed(j, k) for k in places) for j in places]
    contrary = {j for j in places if against[j] > (len(updates) - 1) / 2}
    return contrary if len(contrary) < len(updates) / 2 else set()


def _squared_distances(updates: Updates, reader: Reader) -> list[list[float]]:
    squares = [[0.0] * len(updates) for _ in updates]
    for j, one in enumerate(updates):
        own = reader.learned(reader.delta(one))
        whole, length = own.spread(reader.layout.size), square(own.values)
        for k in range(j):
            other = reader.learned(reader.change(updates[k], one))
            apart = length + square(other.values) - 2 * dot(whole[other.where], other.values)
            squares[j][k] = squares[k][j] = max(apart, 0.0)
    return squares


def _adding_to_one(shares: Sequence[float]) -> list[float]:
    total = math.fsum(shares)
    return [share / total for share in shares]


def _weighted(shares: Sequence[float], values: Sequence[float]) -> float:
    return math.fsum(share * value for share, value in zip(shares, values, strict=True))
