"""The deciding float64 arithmetic, on blocks of pairs."""

import math

from gpuclust._backends import backend_of, block_slices
from gpuclust._backends.pairing import balanced_pairs
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, full, gather, namespace, rounded_sqrt
from gpuclust._core.clusters import Clusters, difference, moved, power_sum, raised, subset
from gpuclust._core.criteria import INTRA, Criterion, merge_cost
from gpuclust._core.search import Neighbors, Shortlist
from gpuclust._typing import Array


def differences(a: Clusters, i: Array, b: Clusters, j: Array) -> Array:
    """Return centres ``b[j]`` less centres ``a[i]``. The ids broadcast."""
    if a.residual.shape[0] == b.residual.shape[0] == 1 < min(a.mean.shape[0], b.mean.shape[0]):
        return gather(b.mean, j) - gather(a.mean, i)
    residual_a = a.residual if a.residual.shape[0] == 1 else gather(a.residual, i)
    residual_b = b.residual if b.residual.shape[0] == 1 else gather(b.residual, j)
    return difference(gather(a.mean, i), residual_a, gather(b.mean, j), residual_b)


def exact_costs(a: Clusters, i: Array, b: Clusters, j: Array, criterion: Criterion) -> Array:
    """Return the costs of merging ``a[i]`` with ``b[j]``. The ids broadcast."""
    d2 = power_sum(differences(a, i, b, j), criterion.power)
    parts = gather(a.weight, i), gather(a.sse, i), gather(b.weight, j), gather(b.sse, j)
    return merge_cost(criterion.cost, d2, *parts)


def cheapest(ids: Array, costs: Array, first_row: Array) -> tuple[Array, Array]:
    """Return each row's cheapest id, with ties by first row, and its cost; or -1 and infinity."""
    xp = namespace(costs)
    costs = xp.where(ids >= 0, costs, math.inf)
    best = xp.min(costs, axis=1)
    place = xp.argmin(xp.where(costs == best[:, None], gather(first_row, ids), 2**62), axis=1)
    neighbor = xp.take_along_axis(xp.broadcast_to(ids, costs.shape), place[:, None], axis=1)[:, 0]
    return xp.where(best < math.inf, neighbor, -1), best


def verify(
    a: Clusters, queries: Array, b: Clusters, shortlist: Shortlist, criterion: Criterion
) -> Neighbors:
    """Return the cheapest listed target of each query."""
    xp, (q, k) = namespace(queries), shortlist.ids.shape
    parts = []
    for rows in block_slices(q, k * a.mean.shape[1], queries):
        ids = shortlist.ids[rows, :]
        costs = exact_costs(a, queries[rows][:, None], b, xp.maximum(ids, 0), criterion)
        parts.append(cheapest(ids, costs, b.first_row))
    neighbor, cost = (xp.concat(part) for part in zip(*parts, strict=True))
    return Neighbors(neighbor, cost, shortlist)


def k_cheapest(
    a: Clusters, queries: Array, b: Clusters, shortlist: Shortlist, criterion: Criterion, k: int
) -> tuple[Array, Array]:
    """Return each query's ``k`` cheapest listed targets, in order, and their costs."""
    xp, (q, width) = namespace(queries), shortlist.ids.shape
    # Sorting by first row, and then stably by cost, breaks the ties.
    order = xp.argsort(gather(b.first_row, shortlist.ids), axis=1)
    ids = xp.take_along_axis(shortlist.ids, order, axis=1)
    zeros = full(q * width, 0.0, queries)
    one_each = Shortlist(xp.reshape(ids, (-1, 1)), zeros[:, None], zeros)
    repeated = xp.reshape(xp.broadcast_to(queries[:, None], ids.shape), (-1,))
    costs = backend_of(queries).verify(a, repeated, b, one_each, criterion).cost
    costs = xp.reshape(costs, ids.shape)
    order = xp.argsort(costs, axis=1, stable=True)[:, :k]
    costs = xp.take_along_axis(costs, order, axis=1)
    return xp.where(costs < math.inf, xp.take_along_axis(ids, order, axis=1), -1), costs


def merge(clusters: Clusters, left: Array, right: Array, wanted: Array | None = None) -> Clusters:
    """Merge each ``right`` cluster, or each wanted one, into its ``left`` one.

    The pairs that merge are disjoint. The centre moves from the heavier of the two, since a long
    step from a light cluster far away would lose the digits of the heavy one.
    """
    xp, backend = namespace(left), backend_of(left)
    if wanted is not None:
        (chosen,) = backend.select(wanted)
        left, right = gather(left, chosen), gather(right, chosen)
    for pairs in block_slices(left.shape[0], clusters.mean.shape[1], left):
        i, j = left[pairs], right[pairs]
        weight_i, sse_i = gather(clusters.weight, i), gather(clusters.sse, i)
        weight_j, sse_j = gather(clusters.weight, j), gather(clusters.sse, j)
        heavier = xp.where(weight_j > weight_i, j, i)
        gap = differences(clusters, heavier, clusters, i + j - heavier)
        share = xp.minimum(weight_i, weight_j) / (weight_i + weight_j)
        mean, residual = gather(clusters.mean, heavier), gather(clusters.residual, heavier)
        mean, residual = moved(mean, residual, share[:, None] * gap)
        sse = merge_cost(INTRA, power_sum(gap, 2), weight_i, sse_i, weight_j, sse_j)
        clusters = Clusters(
            backend.put(clusters.weight, i, weight_i + weight_j),
            backend.put(clusters.mean, i, mean),
            backend.put(clusters.residual, i, residual),
            backend.put(clusters.sse, i, sse),
            clusters.first_row,
        )
    return clusters


def merge_groups(clusters: Clusters, labels: Array, leaders: Array) -> Clusters:
    """Return one cluster for each label, given its lowest row, merged in ``balanced_pairs``."""
    clusters = subset(clusters, arange(labels.shape[0], labels))
    for left, right in balanced_pairs(labels):
        clusters = merge(clusters, left, right)
    return subset(clusters, leaders)


def distances(x: Array, y: Array, power: float, degree: float) -> Array:
    """Return the matrix of ``d2 ** (1 / degree)``, summing the columns first to last."""
    xp, total = namespace(x), full((x.shape[0], y.shape[0]), 0.0, x)
    for k in range(x.shape[1]):
        term = power_sum((y[:, k] - x[:, k][:, None])[:, :, None], power)
        total = xp.maximum(total, term) if math.isinf(power) else total + term
    return total if degree == 1 else raised(total, 1 / degree, rounded_sqrt)


def largest_magnitude(rows: Array) -> float:
    """Return the largest absolute value, or NaN if there is one, with one wait."""
    xp = namespace(rows)
    return float(to_host(xp.maximum(xp.max(rows), -xp.min(rows))))


def nearest_if_few(a: Clusters, b: Clusters, power: float) -> tuple[Array, Array] | None:
    """Return nothing: in array code, trying every pair is no quicker than the search."""
    return None
