"""Distances on the host under any metric, for scoring and describing a finished clustering."""

import math

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import euclidean_distances, silhouette_score

from gpuclust._core.arrays import is_sparse
from gpuclust._core.bits import BIT_METRICS, EMPTY, are_bits, bit_distance
from gpuclust._core.metrics import Metric, MetricLike, directions
from gpuclust._core.search import FEW_COLUMNS
from gpuclust._neighbors.distance_rows import DistanceRows
from gpuclust._typing import Array, HostArray
from gpuclust._validation.blocks import BLOCK, Blocks
from gpuclust._validation.sparse import is_sparse_matrix, serves


def fitted_metric(blocks: Blocks, name: MetricLike, p: float) -> Metric:
    """Return a metric that suits the rows. Any variances come from a sample of a large input."""
    metric = Metric.named(name, p)
    if metric.name == "precomputed" and blocks.n != blocks.d:
        raise ValueError(
            f"Precomputed distances must be square, not of shape {(blocks.n, blocks.d)}."
        )
    if metric.name == "precomputed" and is_sparse_matrix(blocks.source):
        raise ValueError("This needs the distance of every pair, but these distances are sparse.")
    if metric.name in ("seuclidean", "mahalanobis"):
        _, rows = blocks.sample(max(BLOCK // blocks.d, 10 * blocks.d))
        return metric.fitted(rows)
    return metric


def keep_sparse_if_served(blocks: Blocks, metric: Metric) -> bool:
    """Have a sparse matrix read as it is, if the metric suits that. Says whether it will be."""
    if not is_sparse_matrix(blocks.source) or blocks.d <= FEW_COLUMNS:
        return False
    if not serves(metric, blocks.source.data):
        return False
    blocks.keep_sparse()
    return True


def transform(rows: HostArray, metric: Metric) -> HostArray:
    """Return rows between which the metric is a Minkowski distance, or rises with one.

    A row with no direction stays at zero, since the mean of a cluster may have none.
    """
    rows = metric.linear(rows)
    return directions(rows)[0] if metric.is_angular else rows


def minkowski_norms(differences: HostArray, p: float) -> HostArray:
    """Return the p-norm of each row, scaled first so that no power overflows or vanishes."""
    largest = np.abs(differences).max(axis=1)
    scaled = differences / np.where(largest > 0, largest, 1.0)[:, None]
    return largest * np.linalg.norm(scaled, p, axis=1)


def distance_matrix(x: HostArray, y: HostArray, metric: Metric) -> HostArray:
    """Return the distance from each row of ``x`` to each row of ``y``."""
    if metric.is_for_bits and are_bits(x) and are_bits(y):
        counts = x.sum(axis=1)[:, None] + y.sum(axis=1)
        kind = BIT_METRICS[str(metric.name)]
        return bit_distance(kind, counts - 2 * (x @ y.T), counts + EMPTY, x.shape[1])
    if not metric.is_searchable:
        # Some of SciPy's metrics give NaN for the distance from a row of zeros to itself.
        return np.nan_to_num(cdist(x, y, metric.name))
    x = transform(x, metric)
    y = transform(y, metric)
    if metric.power == 2:
        # Centring keeps the digits that the matrix product would lose to a large offset.
        return metric.report(euclidean_distances(x - y[0], y - y[0], squared=True))
    if metric.power in (1, math.inf):
        return cdist(x, y, "minkowski", p=metric.power)
    return np.stack([minkowski_norms(y - row, metric.power) for row in x])


def sample_distances(ids: HostArray, rows: Array, metric: Metric) -> HostArray:
    """Return the square matrix of distances between the rows that ``Blocks.sample`` gave."""
    if is_sparse(rows):
        metric = metric.fitted(rows)
        distances = DistanceRows(transform(rows, metric), metric).matrix()[:, : len(rows)]
    elif metric.name == "precomputed":
        # The matrix may fill only one triangle, and rounding may have made an entry negative.
        distances = rows[:, ids].clip(min=0.0)
        distances = np.maximum(distances, distances.T)
    else:
        distances = distance_matrix(rows, rows, metric)
    np.fill_diagonal(distances, 0.0)
    return distances


def silhouette_without_outliers(distances: HostArray, labels: HostArray) -> float:
    """Like ``silhouette``, for the rows whose label is not -1."""
    members = np.flatnonzero(labels != -1)
    return silhouette(distances[np.ix_(members, members)], labels[members])


def silhouette(distances: HostArray, labels: HostArray) -> float:
    """Return the mean silhouette, or NaN if there is one cluster or none of two rows."""
    if not 1 < len(np.unique(labels)) < len(labels):
        return math.nan
    return float(silhouette_score(distances, labels, metric="precomputed"))
