"""The centres of flat clusters, in which each row counts by its strength of membership."""

from collections.abc import Callable, Iterator

import numpy as np

from gpuclust._backends import backend_of, block_slices
from gpuclust._core.arrays import gather, is_sparse
from gpuclust._core.metrics import Metric
from gpuclust._core.sphere import as_places
from gpuclust._hdbscan.selection import FlatClusters
from gpuclust._neighbors.distance_rows import DistanceRows, needs_distance_rows
from gpuclust._typing import Array, HostArray


def _members(flat: FlatClusters) -> Iterator[HostArray]:
    rows = np.argsort(flat.labels, kind="stable")
    starts = np.searchsorted(flat.labels[rows], np.arange(len(flat.max_heights)))
    return iter(np.split(rows, starts)[1:])  # Noise comes first.


def centroids(rows: Array, flat: FlatClusters, metric: Metric) -> HostArray:
    """Return each cluster's weighted mean; of places, the one above their mean in space."""
    if metric.name == "haversine":
        return as_places(centroids(metric.linear(rows), flat, Metric("euclidean")))
    weight = flat.probabilities
    if is_sparse(rows):
        matrix = rows.by_column()
        means = [weight[ids] @ matrix[ids] / weight[ids].sum() for ids in _members(flat)]
    else:
        means = [np.average(rows[ids], 0, weight[ids]) for ids in _members(flat)]
    return np.reshape(means, (-1, rows.shape[1]))


def medoid_rows(points: Array, flat: FlatClusters, metric: Metric) -> HostArray:
    """Return the member of each cluster whose weighted sum of distances to the others is least.

    The metric has transformed the ``points``.
    """
    medoids = []
    for ids in _members(flat):
        members, weight, sums = gather(points, ids), flat.probabilities[ids], np.empty(len(ids))
        distances = _distances_among(members, metric)
        for some in block_slices(len(ids), len(ids), points):
            sums[some] = distances(np.arange(some.start, some.stop)) @ weight
        medoids.append(ids[sums.argmin()])
    return np.array(medoids, np.int64)


def _distances_among(points: Array, metric: Metric) -> Callable[[HostArray], HostArray]:
    """Return a function from some of the points to their distances to all."""
    if not metric.is_searchable:
        return lambda some: metric.between(points[some], points)
    if needs_distance_rows(points, metric):
        return DistanceRows(points, metric).of
    distances = backend_of(points).distances
    return lambda some: distances(points[some], points, metric.power, metric.degree)
