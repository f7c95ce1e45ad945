"""The deciding float64 arithmetic, on blocks of pairs."""

import math

from gpuclust._backends import backend_of, spans
from gpuclust._backends.contract import Found, Shortlist
from gpuclust._backends.transfer import to_host
from gpuclust._model.arrays import full, gather, namespace
from gpuclust._model.clusters import Clusters, difference, moved, power_sum
from gpuclust._model.criteria import INTRA, Criterion, merge_cost
from gpuclust._model.metrics import rooted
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


def cheapest(ids: Array, costs: Array, rank: Array) -> tuple[Array, Array]:
    """Return each row's cheapest id, by rank among equals, and its cost; or -1 and infinity."""
    xp = namespace(costs)
    costs = xp.where(ids >= 0, costs, math.inf)
    best = xp.min(costs, axis=1)
    place = xp.argmin(xp.where(costs == best[:, None], gather(rank, ids), 2**62), axis=1)
    partner = xp.take_along_axis(xp.broadcast_to(ids, costs.shape), place[:, None], axis=1)[:, 0]
    return xp.where(best < math.inf, partner, -1), best


def verify(
    a: Clusters,
    queries: Array,
    b: Clusters,
    shortlist: Shortlist,
    criterion: Criterion,
    wanted: Array | None = None,
) -> Found:
    """Return the cheapest listed target of each query. Only ``wanted`` rows need be right."""
    xp, (q, k) = namespace(queries), shortlist.ids.shape
    parts = []
    for rows in spans(q, k * a.mean.shape[1], queries):
        ids = shortlist.ids[rows, :]
        costs = exact_costs(a, queries[rows][:, None], b, xp.maximum(ids, 0), criterion)
        parts.append(cheapest(ids, costs, b.rank))
    partner, cost = (xp.concat(part) for part in zip(*parts, strict=True))
    return Found(partner, cost, shortlist)


def merge(clusters: Clusters, left: Array, right: Array, wanted: Array) -> Clusters:
    """Merge each wanted ``right`` cluster into its ``left`` one.

    Wanted pairs are disjoint, and no id repeats in ``left``.
    """
    xp, put = namespace(left), backend_of(left).put
    for pairs in spans(left.shape[0], clusters.mean.shape[1], left):
        i, j, chosen = left[pairs], right[pairs], wanted[pairs]
        old = Clusters(*(gather(part, i) for part in clusters))
        gap, weight = differences(clusters, i, clusters, j), gather(clusters.weight, j)
        sse = gather(clusters.sse, j)
        total = old.weight + weight
        new = Clusters(
            total,
            *moved(old.mean, old.residual, (weight / total)[:, None] * gap),
            merge_cost(INTRA, power_sum(gap, 2), old.weight, old.sse, weight, sse),
            old.rank,
        )
        clusters = Clusters(
            *(
                put(whole, i, xp.where(chosen[:, None] if now.ndim == 2 else chosen, now, before))
                for whole, now, before in zip(clusters, new, old, strict=True)
            )
        )
    return clusters


def distances(x: Array, y: Array, power: float, degree: float) -> Array:
    """Return the matrix of ``d2 ** (1 / degree)``, summing the columns first to last."""
    xp, total = namespace(x), full((x.shape[0], y.shape[0]), 0.0, x)
    for k in range(x.shape[1]):
        term = power_sum((y[:, k] - x[:, k][:, None])[:, :, None], power)
        total = xp.maximum(total, term) if math.isinf(power) else total + term
    return rooted(total, degree)


def largest_magnitude(rows: Array) -> float:
    """Return the largest absolute value, or NaN if there is one, with one wait."""
    xp = namespace(rows)
    return float(to_host(xp.maximum(xp.max(rows), -xp.min(rows))))
