"""The deciding float64 arithmetic, compiled. It matches the portable backend to the bit."""

import math

import numpy as np

from gpuclust._core.clusters import Clusters, difference, moved, raised
from gpuclust._core.criteria import DIRECTION, INTRA, MIDPOINT, SUM, Criterion, merge_cost
from gpuclust._jit import jitable, kernel
from gpuclust._native.simd import F64_LANES, as_unsigned, halving_reduce, load, prefetch, store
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
        if width == F64_LANES:
            return float(halving_reduce(load(values, (0,))))
        whole = (width - half) // F64_LANES * F64_LANES
        for k in range(0, whole, F64_LANES):
            store(values, (k,), load(values, (k,)) + load(values, (k + half,)))
        k = whole
        while k < width - half:
            values[as_unsigned(k)] += values[as_unsigned(k + half)]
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
            gap = difference(np.float64(x[k]), dx[k], y[k], dy[k])
            even, odd = odd, even + gap * gap
        return even + odd
    if power == 2 and len(a.residual) < len(a.mean) and len(b.residual) < len(b.mean):
        for k in range(d):  # Rows have no residuals to read.
            gap = np.float64(y[k]) - np.float64(x[k])
            scratch[k] = gap * gap
        return fold(scratch, d)
    if power == 2:
        for k in range(d):
            gap = difference(np.float64(x[k]), dx[k], y[k], dy[k])
            scratch[k] = gap * gap
        return fold(scratch, d)
    largest = 0.0
    for k in range(d):
        gap = abs(difference(np.float64(x[k]), dx[k], y[k], dy[k]))
        largest = max(largest, gap)
        scratch[k] = gap if power == 1 or power == math.inf else raised(gap, power, math.sqrt)
    return largest if power == math.inf else fold(scratch, d)


@jitable
def prefetch_centre(clusters: Clusters, i: int) -> None:
    """Start to load a centre that will soon be read. The processor follows a long one by itself."""
    residual = min(i, len(clusters.residual) - 1)
    for k in range(0, min(clusters.mean.shape[1], 128), 8):
        prefetch(clusters.mean, (i, k))
        prefetch(clusters.residual, (residual, k))


@jitable
def exact_cost(
    a: Clusters, i: int, b: Clusters, j: int, criterion: Criterion, scratch: HostArray
) -> float:
    """Return the cost of merging cluster ``i`` of ``a`` with cluster ``j`` of ``b``."""
    d2 = distance(a, i, b, j, criterion.power, scratch)
    return float(merge_cost(criterion.cost, d2, a.weight[i], a.sse[i], b.weight[j], b.sse[j]))


@jitable
def beats(cost: float, j: int, best: float, neighbor: int, first_row: HostArray) -> bool:
    """Say whether target ``j`` wins over the best so far, where a neighbour of -1 is none."""
    return bool(
        cost < best or (cost == best and (neighbor < 0 or first_row[j] < first_row[neighbor]))
    )


@jitable
def copy_cluster(into: Clusters, i: int, other: Clusters, j: int) -> None:
    """Overwrite cluster ``i``, all but its first row, with cluster ``j`` of ``other``."""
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
