"""The centres of flat clusters, in which each row counts by its strength of membership."""

from collections.abc import Iterator

import numpy as np

from gpuclust._backends import backend_of, block_slices
from gpuclust._core.metrics import Metric
from gpuclust._hdbscan.selection import FlatClusters
from gpuclust._typing import HostArray


def _members(flat: FlatClusters) -> Iterator[HostArray]:
    rows = np.argsort(flat.labels, kind="stable")
    starts = np.searchsorted(flat.labels[rows], np.arange(len(flat.max_heights)))
    return iter(np.split(rows, starts)[1:])  # Noise comes first.


def centroids(rows: HostArray, flat: FlatClusters) -> HostArray:
    """Return each cluster's weighted mean."""
    means = [np.average(rows[ids], 0, flat.probabilities[ids]) for ids in _members(flat)]
    return np.reshape(means, (-1, rows.shape[1]))


def medoid_rows(points: HostArray, flat: FlatClusters, metric: Metric) -> HostArray:
    """Return the member of each cluster whose weighted sum of distances to the others is least.

    The metric has transformed the ``points``.
    """
    medoids = []
    for ids in _members(flat):
        members, weight, sums = points[ids], flat.probabilities[ids], np.empty(len(ids))
        for some in block_slices(len(ids), len(ids), points):
            sums[some] = _distances(members[some], members, metric) @ weight
        medoids.append(ids[sums.argmin()])
    return np.array(medoids, np.int64)


def _distances(x: HostArray, y: HostArray, metric: Metric) -> HostArray:
    if not metric.is_searchable:
        return metric.between(x, y)
    distances: HostArray = backend_of(x).distances(x, y, metric.power, metric.degree)
    return distances
