"""Nearest rows under any metric."""

import math

import numpy as np

from gpuclust._backends import backend_of, block_slices
from gpuclust._backends.transfer import asarray_like, to_host
from gpuclust._core.arrays import arange, full, gather, is_sparse, namespace
from gpuclust._core.bits import EMPTY
from gpuclust._core.clusters import Clusters, from_rows
from gpuclust._core.criteria import DICE, NEAREST, Criterion
from gpuclust._core.metrics import Metric, directions
from gpuclust._neighbors.k_nearest import k_least, k_nearest_neighbors
from gpuclust._neighbors.nearest import (
    NearestPoints,
    NeighborSearch,
    exact_neighbors,
    first_neighbors,
)
from gpuclust._neighbors.search import pair_costs
from gpuclust._typing import Array


def as_points(clusters: Clusters, metric: Metric) -> Clusters:
    """Return what the metric compares: the centres, or their directions."""
    return from_rows(directions(clusters.mean)[0]) if metric.is_angular else clusters


def weighed(points: Clusters, metric: Metric) -> Clusters:
    """Return the points with the weights that the metric's ``cost`` reads, if it reads any."""
    return points._replace(weight=squared_lengths(points.mean)) if metric.cost == DICE else points


def squared_lengths(rows: Array) -> Array:
    """Return ``d2`` from each row to the origin, or ``EMPTY`` for a row of zeros."""
    if is_sparse(rows):
        return rows.squared_lengths() + EMPTY
    n, d = rows.shape
    origin = from_rows(full((1, d), 0.0, rows))
    return pair_costs(from_rows(rows), arange(n, rows), origin, full(n, 0, rows), NEAREST) + EMPTY


def nearest(
    queries: Clusters, points: Clusters | None, metric: Metric, k: int | None = None
) -> tuple[Array, Array]:
    """Return each query's nearest point, or nearest other query, and the distance to it.

    With ``k``, they have a column for each of that many neighbours.
    """
    if k is None:
        ids, costs = nearest_costs(queries, points, metric)
    else:
        ids, costs = k_nearest_costs(queries, points, metric, k)
    return ids, metric.report(costs) if metric.is_searchable else costs


def k_nearest_costs(
    queries: Clusters, points: Clusters | None, metric: Metric, k: int
) -> tuple[Array, Array]:
    """Like ``nearest_costs``, for ``k`` neighbours. There must be that many."""
    targets = queries if points is None else points
    if not metric.is_searchable:
        x, y = to_host(queries.mean), to_host(targets.mean)
        found = k_least(
            lambda rows: metric.between(x[rows], y), len(x), len(y), k, points is None, x
        )
        return asarray_like(found[0], queries.mean), asarray_like(found[1], queries.mean)
    others = None if points is None else weighed(points, metric)
    ids, costs = k_nearest_neighbors(weighed(queries, metric), others, k, metric.power, metric.cost)
    for column in range(k if metric.resolution else 0):
        check_underflow(queries, targets, ids[:, column], costs[:, column], metric)
    return ids, costs


def nearest_costs(
    queries: Clusters,
    points: Clusters | None,
    metric: Metric,
    neighbors: NeighborSearch = exact_neighbors,
) -> tuple[Array, Array]:
    """Like ``nearest``, with the very numbers that were compared: ``d2``, or SciPy's distances."""
    if points is not None:
        return NearestUnder(points, metric).costs(queries)
    if not metric.is_searchable:
        return _by_scipy(queries, None, metric)
    ids, costs = first_neighbors(weighed(queries, metric), metric.power, neighbors, metric.cost)
    check_underflow(queries, queries, ids, costs, metric)
    return ids, costs


class NearestUnder:
    """Points to find the nearest of under a metric, for any number of blocks of queries."""

    def __init__(self, points: Clusters, metric: Metric) -> None:
        self.points = points
        self.metric = metric
        self._search = NearestPoints(weighed(points, metric), metric.power, metric.cost)

    def costs(self, queries: Clusters) -> tuple[Array, Array]:
        """Return each query's nearest point, and the number that was compared."""
        if not self.metric.is_searchable:
            return _by_scipy(queries, self.points, self.metric)
        ids, costs = self._search(weighed(queries, self.metric))
        check_underflow(queries, self.points, ids, costs, self.metric)
        return ids, costs


def check_underflow(
    queries: Clusters, points: Clusters, ids: Array, costs: Array, metric: Metric
) -> None:
    """Refuse a search's result if a query is too near its neighbour for ``d2`` to be trusted."""
    if metric.resolution == 0:
        return
    (close,) = backend_of(costs).select(costs < metric.resolution**metric.power)
    if close.shape[0]:
        gaps = pair_costs(queries, close, points, gather(ids, close), Criterion(power=math.inf))
        _check_gaps(gaps, metric)


def check_separation(rows: Array, metric: Metric) -> None:
    """Refuse rows of which any two are distinct, but too near for their ``d2`` to be trusted."""
    if metric.resolution == 0:
        return
    xp = namespace(rows)
    backend = backend_of(rows)
    # Two values can be that near only if one is small enough to have so fine a last bit.
    if not to_host(xp.any((rows != 0) & (xp.abs(rows) < metric.resolution * 2.0**54))):
        return
    first = backend.first_occurrences(rows)
    (distinct,) = backend.select(first == arange(rows.shape[0], first))
    if distinct.shape[0] > 1:
        _check_gaps(first_neighbors(from_rows(gather(rows, distinct)), math.inf)[1], metric)


def _check_gaps(gaps: Array, metric: Metric) -> None:
    xp = namespace(gaps)
    metric.check_gap(float(to_host(xp.min(xp.where(gaps > 0, gaps, math.inf)))))


def paired_distances(a: Clusters, i: Array, b: Clusters, j: Array, metric: Metric) -> Array:
    """Return the distance from each ``a[i]`` to ``b[j]``."""
    if metric.is_searchable:
        criterion = Criterion(metric.cost, metric.power)
        return metric.report(pair_costs(weighed(a, metric), i, weighed(b, metric), j, criterion))
    pairs = zip(to_host(gather(a.mean, i)), to_host(gather(b.mean, j)), strict=True)
    return asarray_like(np.array([metric.between(x[None], y[None])[0, 0] for x, y in pairs]), i)


def _by_scipy(queries: Clusters, points: Clusters | None, metric: Metric) -> tuple[Array, Array]:
    x = to_host(queries.mean)
    y = x if points is None else to_host(points.mean)
    ids, distances = np.empty(len(x), np.int64), np.empty(len(x))
    for rows in block_slices(len(x), len(y), x):
        tile = metric.between(x[rows], y)
        if points is None:
            np.fill_diagonal(tile[:, rows], np.inf)
        ids[rows], distances[rows] = tile.argmin(axis=1), tile.min(axis=1)
    return asarray_like(ids, queries.mean), asarray_like(distances, queries.mean)
