"""From rows to merges: rounds while the clusters are many, and then their matrix."""

import math
from functools import partial

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.memory import allowance, require
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, gather
from gpuclust._core.clusters import from_rows
from gpuclust._core.criteria import Criterion
from gpuclust._core.dendrogram import Merges, concatenate_merges, in_greedy_order
from gpuclust._linkage.greedy.matrix import COSTS, merge_in_matrix
from gpuclust._linkage.pairwise.farthest_pair import farthest_matrix
from gpuclust._linkage.pairwise.partition import Partition, has_few_columns, uses_boxes
from gpuclust._linkage.pairwise.reciprocal import merge_reciprocal_neighbors
from gpuclust._linkage.pairwise.row_cache import FEWEST_ROWS, merge_in_cache
from gpuclust._native.pairwise import distance_matrix, padded
from gpuclust._typing import Array, HostArray

#: So few rows go straight to the matrix, and on the host. A change here changes how ties break.
SMALL = 2500
_ENTRIES_PER_VALUE = 16  # in the matrix, for each value of the input
_MOST_BYTES = 1 << 30  # in the matrix, by default
_SHARE_OF_FREE = 1 / 4


def matrix_size(n: int, d: int, criterion: Criterion) -> int:
    """Return the number of clusters at which the matrix takes over from rounds."""
    if uses_boxes(n, d, criterion):
        return 128
    proportional = math.isqrt(min(_ENTRIES_PER_VALUE * n * d, _MOST_BYTES // 8))
    return max(proportional, 1024 if has_few_columns(n, d, criterion) else 2048)


def merge_rows(
    points: Array,
    weight: Array,
    criterion: Criterion,
    degree: float,
    budget: int | None,
    given: Merges | None = None,
) -> Merges:
    """Return the merges after those ``given``, cheapest first.

    A distance is ``d2 ** (1 / degree)``. Merges name each cluster by its lowest row.
    """
    n, d = points.shape
    require(8 * padded(n) * min(n, FEWEST_ROWS), budget, f"This linkage of {n:,} rows")
    weight = to_host(weight)
    if n <= SMALL:
        points = to_host(points)
    if n <= SMALL and given is None and rows_allowed(n, budget) == n:
        # What follows comes to the same, but its set-up would double the time for a small table.
        matrix = distance_matrix(points, criterion.power, degree)
        return in_greedy_order(_merge_whole(matrix, weight.copy(), criterion), n)

    n_given = 0 if given is None else len(given.cost)
    enough = matrix_size(n, d, criterion)
    has_rounds = n > SMALL and n - n_given > enough
    first_row = np.arange(n)
    if has_rounds:
        order = backend_of(points).spatial_order(points, arange(n, points))
        points = gather(points, order)
        first_row = to_host(order)
    partition = Partition(to_host(points), weight[first_row], first_row, criterion, degree)
    if given is not None:
        partition.merge(given.renamed(np.argsort(first_row)))
    bounds = merge_reciprocal_neighbors(partition, points, enough) if has_rounds else np.zeros(n)
    in_rounds = partition.merges.at(slice(n_given, None))
    in_matrix = _merge_by_matrix(partition, points, bounds, criterion, budget)
    return in_greedy_order(concatenate_merges([in_rounds, in_matrix]).renamed(first_row), n)


def rows_allowed(m: int, budget: int | None) -> int:
    """Return how many rows of the matrix of ``m`` clusters may be held."""
    row_bytes = 8 * padded(m)
    wanted = m if budget is not None else min(m, _MOST_BYTES // (8 * m))
    allowed = allowance(wanted * row_bytes, budget, _SHARE_OF_FREE) // row_bytes
    return max(allowed, min(m, FEWEST_ROWS))


def _merge_whole(matrix: HostArray, weight: HostArray, criterion: Criterion) -> Merges:
    return merge_in_matrix(COSTS, criterion, from_rows(np.empty((len(weight), 0)), weight), matrix)


def _merge_by_matrix(
    partition: Partition, points: Array, bounds: HostArray, criterion: Criterion, budget: int | None
) -> Merges:
    """Return the remaining merges, by id. ``bounds`` are under each cluster's costs."""
    clusters = partition.live[np.argsort(partition.first_row[partition.live])]
    m = len(clusters)
    weight = partition.weight[clusters]
    capacity = rows_allowed(m, budget)
    if capacity < m:
        fill = partial(_fill_rows, partition, points, clusters)
        return merge_in_cache(fill, weight, bounds[clusters], criterion, capacity).renamed(clusters)
    if partition.uses_boxes and 16 * m < len(partition.points):
        largest = int(partition.size[clusters].max())
        matrix = farthest_matrix(partition.boxes, clusters, largest, partition.reduction)
    else:
        backend = backend_of(points)
        matrix = backend.cluster_matrix(points, partition.members, clusters, partition.reduction)
    return _merge_whole(matrix, weight, criterion).renamed(clusters)


def _fill_rows(
    partition: Partition,
    points: Array,
    clusters: HostArray,
    slots: HostArray,
    out: HostArray,
    places: HostArray,
) -> None:
    """Write some rows of what ``cluster_matrix`` would return to ``out[places]``."""
    costs = partial(backend_of(points).cluster_costs, points, partition.members)
    costs(clusters[slots], clusters, partition.reduction, out, places)
    # There, the earlier cluster is the query. That matters to a sum if both have several rows.
    has_several = partition.size[clusters] > 1
    later = np.flatnonzero(has_several[slots])
    if len(later) and not partition.reduction.complete:
        earlier = np.flatnonzero(has_several[: slots[later].max()])
        swapped = np.empty((len(earlier), len(later)))
        lines = np.arange(len(earlier))
        costs(clusters[earlier], clusters[slots[later]], partition.reduction, swapped, lines)
        block = np.ix_(places[later], earlier)
        out[block] = np.where(earlier < slots[later, None], swapped.T, out[block])
