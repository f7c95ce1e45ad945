"""Nearest rows under any metric."""

import numpy as np

from gpuclust._backends import spans
from gpuclust._backends.transfer import beside, to_host
from gpuclust._model.arrays import gather
from gpuclust._model.clusters import Clusters, of_rows
from gpuclust._model.criteria import Criterion
from gpuclust._model.metrics import Metric, directions
from gpuclust._search.neighbors import Partners, exact_partners, first_neighbors, nearest_among
from gpuclust._search.partners import pair_costs
from gpuclust._typing import Array


def as_points(clusters: Clusters, metric: Metric) -> Clusters:
    """Return what the metric compares: the centres, or their directions."""
    return of_rows(directions(clusters.mean)[0]) if metric.is_angular else clusters


def nearest(queries: Clusters, points: Clusters | None, metric: Metric) -> tuple[Array, Array]:
    """Return each query's nearest point, or nearest other query, and the distance to it."""
    ids, costs = nearest_costs(queries, points, metric)
    return ids, metric.report(costs) if metric.is_searchable else costs


def nearest_costs(
    queries: Clusters, points: Clusters | None, metric: Metric, partners: Partners = exact_partners
) -> tuple[Array, Array]:
    """Like ``nearest``, with the very numbers that were compared: ``d2``, or SciPy's distances."""
    if not metric.is_searchable:
        return _by_scipy(queries, points, metric)
    if points is None:
        return first_neighbors(queries, metric.power, partners)
    return nearest_among(queries, points, metric.power)


def paired_distances(a: Clusters, i: Array, b: Clusters, j: Array, metric: Metric) -> Array:
    """Return the distance from each ``a[i]`` to ``b[j]``."""
    if metric.is_searchable:
        return metric.report(pair_costs(a, i, b, j, Criterion(power=metric.power)))
    pairs = zip(to_host(gather(a.mean, i)), to_host(gather(b.mean, j)), strict=True)
    return beside(np.array([metric.between(x[None], y[None])[0, 0] for x, y in pairs]), i)


def _by_scipy(queries: Clusters, points: Clusters | None, metric: Metric) -> tuple[Array, Array]:
    x = to_host(queries.mean)
    y = x if points is None else to_host(points.mean)
    ids, distances = np.empty(len(x), np.int64), np.empty(len(x))
    for rows in spans(len(x), len(y), x):
        tile = metric.between(x[rows], y)
        if points is None:
            np.fill_diagonal(tile[:, rows], np.inf)
        ids[rows], distances[rows] = tile.argmin(axis=1), tile.min(axis=1)
    return beside(ids, queries.mean), beside(distances, queries.mean)
