"""Linkage in a matrix from ``DistanceRows``: of sparse rows, of bits and of places."""

import numpy as np

from gpuclust._backends.memory import require
from gpuclust._core.clusters import Clusters, from_rows
from gpuclust._core.criteria import Criterion
from gpuclust._core.dendrogram import Merges, in_greedy_order
from gpuclust._core.metrics import Metric
from gpuclust._core.search import SAFETY
from gpuclust._linkage.greedy.matrix import CENTRES, COSTS, merge_in_matrix
from gpuclust._linkage.pairwise.row_cache import FEWEST_ROWS, merge_in_cache
from gpuclust._linkage.pairwise.stages import rows_allowed
from gpuclust._native.pairwise import padded
from gpuclust._neighbors.by_metric import nearest
from gpuclust._neighbors.distance_rows import DistanceRows
from gpuclust._typing import Array, HostArray


def merge_by_distances(
    points: Array,
    weight: HostArray,
    criterion: Criterion,
    metric: Metric,
    budget: int | None,
    given: Merges | None = None,
) -> Merges:
    """Return complete, average or weighted merges after those ``given``, cheapest first.

    Unless merges are given, the matrix need not fit: rows that are dropped are computed again.
    """
    n = len(points)
    fewest_rows = min(n, FEWEST_ROWS) if given is None else n
    require(8 * padded(n) * fewest_rows, budget, f"This linkage of {n:,} rows")
    capacity = max(rows_allowed(n, budget), fewest_rows)
    rows = DistanceRows(points, metric)
    if capacity < n:
        bounds = SAFETY * nearest(from_rows(points), None, metric)[1]
        merges = merge_in_cache(rows.fill, weight.copy(), bounds, criterion, capacity)
    else:
        clusters = from_rows(np.empty((n, 0)), weight.copy())
        merges = merge_in_matrix(COSTS, criterion, clusters, rows.matrix(), given=given)
    return in_greedy_order(merges, n)


def merge_sparse_means(
    clusters: Clusters, criterion: Criterion, target: int, budget: int | None
) -> Merges:
    """Merge greedily until ``target`` are left, in the matrix of ``d2`` between the means.

    The clusters are in order of first row, by which the merges name them.
    """
    m = len(clusters.mean)
    require(8 * m * padded(m), budget, f"Merging {m:,} sparse clusters one pair at a time")
    matrix = DistanceRows(clusters.mean, Metric("sqeuclidean")).matrix()
    features = from_rows(np.empty((m, 0)), clusters.weight.copy())._replace(sse=clusters.sse.copy())
    merges = merge_in_matrix(CENTRES, criterion, features, matrix, target)
    return merges.renamed(clusters.first_row)
