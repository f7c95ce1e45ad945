"""Costs between clusters of rows, a block at a time. Only the points need be on the device."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuclust._backends import backend_of, block_slices
from gpuclust._backends.transfer import asarray_like, to_host
from gpuclust._core.arrays import arange, full, gather, namespace
from gpuclust._core.members import Balls, Members, Reduction, places_of
from gpuclust._core.search import Shortlist
from gpuclust._native.pairwise import mirrored, padded
from gpuclust._typing import Array, HostArray

_BUCKETS_PER_PLACE = 16


class Gathered(NamedTuple):
    """Some clusters, with their rows in turn on the device."""

    points: Array  # (r, d)
    shares: Array  # (r,)
    start: HostArray  # (m,)
    size: HostArray  # (m,)


#: A function like ``block_of_costs``.
Block: TypeAlias = Callable[[Gathered, Gathered, Reduction], Array]


def _gathered(points: Array, members: Members, clusters: HostArray) -> Gathered:
    size = members.size[clusters]
    start = np.cumsum(size) - size
    places = places_of(members, clusters)
    rows = gather(points, asarray_like(members.rows[places], points))
    return Gathered(rows, asarray_like(members.shares[places], points), start, size)


def _reduced(clusters: Gathered, values_of: Callable[[Array], Array], complete: bool) -> Array:
    """Reduce each cluster's rows of values, first to last, with all the clusters in step."""
    xp = namespace(clusters.points)
    largest_first = np.argsort(-clusters.size, kind="stable")
    start = asarray_like(clusters.start[largest_first], clusters.points)
    finished = []
    total: Array = None
    for position in range(int(clusters.size.max())):
        count = int(np.count_nonzero(clusters.size > position))
        places = start[:count] + position
        term = values_of(places)
        if not complete:
            term = term * gather(clusters.shares, places)[:, None]
        if position:
            if count < total.shape[0]:
                finished.append(xp.asarray(total[count:, :], copy=True))
            term = xp.maximum(total[:count, :], term) if complete else total[:count, :] + term
        total = term
    in_size_order = xp.concat([total, *reversed(finished)])
    return gather(in_size_order, asarray_like(np.argsort(largest_first), total))


def block_of_costs(queries: Gathered, targets: Gathered, reduction: Reduction) -> Array:
    """Return the (queries, targets) costs, on the device."""
    power, degree, complete = reduction
    distances = backend_of(queries.points).distances

    def to_targets(places: Array) -> Array:
        return distances(gather(queries.points, places), targets.points, power, degree)

    inner = _reduced(queries, to_targets, complete).T
    return _reduced(targets, lambda places: gather(inner, places), complete).T


def cluster_costs(
    points: Array,
    members: Members,
    queries: HostArray,
    targets: HostArray,
    reduction: Reduction,
    out: HostArray,
    places: HostArray,
    block: Block = block_of_costs,
) -> None:
    """Write each query's costs with the targets to the start of its row, ``out[places]``."""
    if len(queries) == 0 or len(targets) == 0:
        return
    theirs = _gathered(points, members, targets)
    for span in block_slices(len(queries), theirs.points.shape[0], points):
        ours = _gathered(points, members, queries[span])
        out[places[span], : len(targets)] = to_host(block(ours, theirs, reduction))


def cluster_matrix(
    points: Array,
    members: Members,
    clusters: HostArray,
    reduction: Reduction,
    block: Block = block_of_costs,
) -> HostArray:
    """Return the (m, padded m) matrix of costs, with the earlier of each pair as the query."""
    m = len(clusters)
    matrix = np.empty((m, padded(m)))
    matrix[:, m:] = math.inf
    for span in block_slices(m, points.shape[0], points):
        ours = _gathered(points, members, clusters[span])
        theirs = _gathered(points, members, clusters[span.start :])
        matrix[span, span.start : m] = to_host(block(ours, theirs, reduction))
    return mirrored(matrix)


def cheapest_clusters(
    points: Array,
    members: Members,
    queries: HostArray,
    targets: HostArray,
    reduction: Reduction,
    k: int,
    balls: Balls,
    block: Block = block_of_costs,
) -> Shortlist:
    """List up to ``k`` cheap other targets for each query, from all their costs."""
    xp = namespace(points)
    theirs = _gathered(points, members, targets)
    target_ids = asarray_like(targets, points)
    parts = []
    for span in block_slices(len(queries), theirs.points.shape[0], points):
        costs = block(_gathered(points, members, queries[span]), theirs, reduction)
        is_self = asarray_like(queries[span], points)[:, None] == target_ids
        parts.append(_low_entries(xp.where(is_self, math.inf, costs), k))
    columns, bounds, lower_bound = (to_host(xp.concat(part)) for part in zip(*parts, strict=True))
    ids = np.where(bounds < math.inf, targets.take(columns, mode="clip"), -1)
    return Shortlist(ids, bounds, lower_bound)


def _low_entries(costs: Array, k: int) -> Shortlist:
    """Return the columns of ``k`` low costs in each row, those costs, and the lowest of the rest.

    Sorting whole rows would cost more than computing them. So the columns are dealt into buckets,
    which parts neighbours, and only each bucket's minimum is sorted.
    """
    xp = namespace(costs)
    q, m = costs.shape
    buckets = _BUCKETS_PER_PLACE * k
    padding = full((q, -m % buckets), math.inf, costs)
    dealt = xp.reshape(xp.concat([costs, padding], axis=1), (q, -1, buckets))
    layer = xp.argmin(dealt, axis=1)
    minima = xp.take_along_axis(dealt, layer[:, None, :], axis=1)[:, 0, :]
    is_minimum = arange(dealt.shape[1], costs)[:, None] == layer[:, None, :]
    others = xp.min(xp.where(is_minimum, math.inf, dealt), axis=(1, 2))
    chosen = xp.argsort(minima, axis=1)[:, :k]
    columns = xp.take_along_axis(layer, chosen, axis=1) * buckets + chosen
    bounds = xp.take_along_axis(minima, chosen, axis=1)
    return Shortlist(columns, bounds, xp.minimum(others, bounds[:, -1]))
