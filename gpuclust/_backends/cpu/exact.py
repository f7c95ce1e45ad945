"""The deciding float64 arithmetic, compiled. It matches the portable backend to the bit."""

import math

import numpy as np

from gpuclust._backends.contract import Found, Shortlist
from gpuclust._backends.cpu.lanes import NARROW, at, load, store
from gpuclust._backends.cpu.threads import in_ranges
from gpuclust._jit import jitable, kernel
from gpuclust._model.clusters import Clusters, difference, moved, raised
from gpuclust._model.criteria import (
    DIRECTION,
    INTRA,
    MEAN,
    MIDPOINT,
    SUM,
    Criterion,
    merge_cost,
)
from gpuclust._typing import HostArray


def column_cost(power: float) -> int:
    """Return roughly how many times longer a column takes than under the Euclidean distance."""
    if power in (1, 2, math.inf):
        return 1
    return 8 * power.as_integer_ratio()[0].bit_length()  # ``raised`` takes a root for each bit.


@jitable
def fold(values: HostArray, width: int) -> float:
    """Return ``halving_sum(values[:width])``, overwriting the values."""
    half = 1
    while 2 * half < width:
        half *= 2
    while width > 1:
        whole = (width - half) // NARROW * NARROW
        for k in range(0, whole, NARROW):
            store(values, (k,), load(values, (k,)) + load(values, (k + half,)))
        k = whole
        while k < width - half:
            values[at(k)] += values[at(k + half)]
            k += 1
        width, half = half, half // 2
    return float(values[0])


@jitable
def distance(a: Clusters, i: int, b: Clusters, j: int, power: float, scratch: HostArray) -> float:
    """Return ``d2`` between two centres. ``scratch`` is (d,) float64."""
    d = len(scratch)
    x, y = a.mean[i], b.mean[j]
    dx, dy = a.residual[min(i, len(a.residual) - 1)], b.residual[min(j, len(b.residual) - 1)]
    if power == 2 and d <= 4:  # The same sum, without a trip through memory.
        even = odd = 0.0
        for k in range(d):
            gap = difference(x[k], dx[k], y[k], dy[k])
            even, odd = odd, even + gap * gap
        return even + odd
    if power == 2:
        for k in range(d):
            gap = difference(x[k], dx[k], y[k], dy[k])
            scratch[k] = gap * gap
        return fold(scratch, d)
    largest = 0.0
    for k in range(d):
        gap = abs(difference(x[k], dx[k], y[k], dy[k]))
        largest = max(largest, gap)
        scratch[k] = gap if power == 1 or power == math.inf else raised(gap, power, math.sqrt)
    return largest if power == math.inf else fold(scratch, d)


@jitable
def exact_cost(
    a: Clusters, i: int, b: Clusters, j: int, criterion: Criterion, scratch: HostArray
) -> float:
    """Return the cost of merging cluster ``i`` of ``a`` with cluster ``j`` of ``b``."""
    d2 = distance(a, i, b, j, criterion.power, scratch)
    return float(merge_cost(criterion.cost, d2, a.weight[i], a.sse[i], b.weight[j], b.sse[j]))


@jitable
def beats(cost: float, j: int, best: float, partner: int, rank: HostArray) -> bool:
    """Say whether target ``j`` wins over the best so far, where a partner of -1 is none."""
    return bool(cost < best or (cost == best and (partner < 0 or rank[j] < rank[partner])))


@jitable
def copy_cluster(into: Clusters, i: int, other: Clusters, j: int) -> None:
    """Overwrite cluster ``i``, all but its rank, with cluster ``j`` of ``other``."""
    into.weight[i], into.sse[i] = other.weight[j], other.sse[j]
    x, y = into.mean[i], other.mean[j]
    dx, dy = into.residual[i], other.residual[min(j, len(other.residual) - 1)]
    for k in range(len(x)):
        x[k] = y[k]
    for k in range(len(x)):
        dx[k] = dy[k]


@jitable
def pull_in(into: Clusters, i: int, other: Clusters, j: int, placement: int, d2: float) -> None:
    """Merge cluster ``j`` of ``other``, which is ``d2`` away, into cluster ``i``."""
    weight_i, weight_j = into.weight[i], other.weight[j]
    into.sse[i] = merge_cost(INTRA, d2, weight_i, into.sse[i], weight_j, other.sse[j])
    into.weight[i] = weight_i + weight_j
    share = 0.5 if placement == MIDPOINT else min(weight_i, weight_j) / (weight_i + weight_j)
    from_other = weight_j > weight_i and placement != MIDPOINT  # See the portable ``merge``.
    x, dx = into.mean[i], into.residual[i]
    y, dy = other.mean[j], other.residual[min(j, len(other.residual) - 1)]
    for k in range(len(x)):
        if placement == SUM:  # Adding the smaller to the larger leaves an exact residual.
            total, lost = (
                moved(x[k], 0.0, y[k]) if abs(x[k]) > abs(y[k]) else moved(y[k], 0.0, x[k])
            )
            x[k], dx[k] = moved(total, lost, dx[k] + dy[k])
        elif from_other:
            x[k], dx[k] = moved(y[k], dy[k], share * difference(y[k], dy[k], x[k], dx[k]))
        else:
            x[k], dx[k] = moved(x[k], dx[k], share * difference(x[k], dx[k], y[k], dy[k]))


@kernel
def absorb(
    into: Clusters, i: int, other: Clusters, j: int, placement: int, scratch: HostArray
) -> float:
    """Merge cluster ``j`` of ``other`` into cluster ``i``; return the ``d2`` between them."""
    d2, x, dx = distance(into, i, other, j, 2.0, scratch), into.mean[i], into.residual[i]
    pull_in(into, i, other, j, placement, d2)
    if placement == DIRECTION:
        # The weight carries the length of the members' sum, and the mean its direction.
        for k in range(len(x)):
            scratch[k] = x[k] * x[k]
        length = math.sqrt(fold(scratch, len(x)))
        if length > 0:
            into.weight[i] *= length
            for k in range(len(x)):
                x[k], dx[k] = x[k] / length, 0.0
    return d2


@kernel
def _cheapest(
    a: Clusters,
    queries: HostArray,
    b: Clusters,
    found: Found,
    criterion: Criterion,
    scratch: HostArray,
    start: int,
    stop: int,
) -> None:
    ids, bounds, _ = found.shortlist
    for row in range(start, stop):
        partner, best = -1, math.inf
        for place in range(ids.shape[1]):
            if bounds[row, place] > best:
                break
            j = ids[row, place]
            if j >= 0 and j != partner:
                cost = exact_cost(a, queries[row], b, j, criterion, scratch)
                if beats(cost, j, best, partner, b.rank):
                    partner, best = j, cost
        found.partner[row], found.cost[row] = partner, best


def verify(
    a: Clusters, queries: HostArray, b: Clusters, shortlist: Shortlist, criterion: Criterion
) -> Found:
    """Return the cheapest listed target of each query."""
    q, d = len(queries), a.mean.shape[1]
    found = Found(np.empty(q, np.int64), np.empty(q), shortlist)
    in_ranges(
        lambda *span: _cheapest(a, queries, b, found, criterion, np.empty(d), *span),
        q,
        q * (40 + d * column_cost(criterion.power)),
    )
    return found


@kernel
def _merge(
    clusters: Clusters,
    left: HostArray,
    right: HostArray,
    placement: int,
    scratch: HostArray,
    start: int,
    stop: int,
) -> None:
    for pair in range(start, stop):
        absorb(clusters, left[pair], clusters, right[pair], placement, scratch)


def merge(
    clusters: Clusters, left: HostArray, right: HostArray, wanted: HostArray | None = None
) -> Clusters:
    """Merge each wanted ``right`` cluster into its ``left`` one, in place. Pairs are disjoint."""
    if wanted is not None:
        left, right = np.compress(wanted, left), np.compress(wanted, right)
    d = clusters.mean.shape[1]
    in_ranges(
        lambda *span: _merge(clusters, left, right, MEAN, np.empty(d), *span),
        len(left),
        len(left) * (40 + 2 * d),
    )
    return clusters


@kernel
def _largest(values: HostArray) -> float:
    bits = 0  # Magnitudes order as their bits do, with NaN last, and integers vectorise.
    for k in range(len(values)):
        bits = max(bits, int(np.float64(values[k]).view(np.int64)) & (2**63 - 1))
    return float(np.int64(bits).view(np.float64))


def largest_magnitude(rows: HostArray) -> float:
    """Return the largest absolute value, or NaN if there is one."""
    return _largest(rows.reshape(-1))


@kernel
def compare_all(
    a: Clusters, b: Clusters, power: float, scratch: HostArray, nearest: HostArray, d2: HostArray
) -> None:
    """Write each cluster of ``a``'s nearest in ``b``, and ``d2`` to it, by trying every pair."""
    for i in range(len(nearest)):
        nearest[i], d2[i] = -1, math.inf
        for j in range(len(b.weight)):
            gap = distance(a, i, b, j, power, scratch)
            if beats(gap, j, d2[i], nearest[i], b.rank):
                nearest[i], d2[i] = j, gap
