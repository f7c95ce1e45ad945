"""From rows to a linkage matrix: set copies aside, then take the route that suits the linkage."""

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._backends.memory import require
from gpuclust._backends.pairing import balanced_pairs
from gpuclust._backends.routing import HOST_JOB, Job
from gpuclust._backends.transfer import clusters_to_host, to_host
from gpuclust._core.arrays import gather, is_sparse, namespace
from gpuclust._core.callables import takes_tables
from gpuclust._core.clusters import Clusters, from_rows, readonly_subset, subset
from gpuclust._core.criteria import COMPLETE, DISTANCE, REDUCIBLE, SUM
from gpuclust._core.dendrogram import Merges, concatenate_merges, linkage_matrix
from gpuclust._core.linkages import LINKAGES, Linkage
from gpuclust._core.metrics import Metric
from gpuclust._jit import uncompiled
from gpuclust._linkage import reciprocal_nn
from gpuclust._linkage.boruvka import spanning_tree
from gpuclust._linkage.boruvka_matrix import single_linkage
from gpuclust._linkage.by_matrix import merge_by_distances, merge_sparse_means
from gpuclust._linkage.condensed import matrix_bytes, merge_condensed, row_starts
from gpuclust._linkage.greedy.exhaustive import is_tied
from gpuclust._linkage.greedy.features import greedy_job, merge_greedily
from gpuclust._linkage.pairwise.stages import merge_rows
from gpuclust._native.pairwise import halving_matrix
from gpuclust._neighbors.by_metric import check_separation, nearest_costs, weighed
from gpuclust._neighbors.distance_rows import needs_distance_rows
from gpuclust._neighbors.duplicates import first_duplicates
from gpuclust._typing import Array, HostArray


def linkage_job(n: int, d: int, method: Linkage, metric: Metric) -> Job:
    """Return what it takes to build the tree over ``n`` rows, for choosing a device."""
    one_at_a_time = method.on_means and method.criterion.cost not in REDUCIBLE
    if not metric.may_be_searchable or n <= reciprocal_nn.FEW:
        return HOST_JOB
    if one_at_a_time:
        return greedy_job(n, d, method.criterion)
    by_search = method.on_means or method.name == "single" or metric.power != 2
    # The others compute every distance in float64, which takes as long as many filtered searches.
    return Job(n, n, d, metric.power, searches=3.0 if by_search else 12.0)


def takes_float32(method: Linkage, metric: Metric) -> bool:
    """Say whether a linkage makes its own float64 copy of the rows, and so needs none made."""
    return metric.is_angular or method.criterion.cost in REDUCIBLE


def tree_of_rows(
    rows: Array, weight: Array | None, method: Linkage, metric: Metric, budget: int | None
) -> HostArray:
    """Return the linkage matrix of rows that the metric has transformed."""
    backend, n = backend_of(rows), rows.shape[0]
    if not metric.is_searchable:
        weight = np.ones(n) if weight is None else to_host(weight)
        afterwards = matrix_bytes(n, method) + (0 if weight.all() else 4 * n * n)
        distances = scipy_distances(to_host(rows), metric, budget, afterwards)
        return tree_of_distances(distances, weight, method, budget)
    check_separation(rows, metric)
    if weight is None:
        return linkage_matrix(merge_clusters(from_rows(rows), method, metric, budget), n)
    present, absent = backend.select(weight > 0, weight == 0)
    if absent.shape[0] == 0:
        return linkage_matrix(merge_clusters(from_rows(rows, weight), method, metric, budget), n)
    points = from_rows(gather(rows, present), gather(weight, present))
    nearest = nearest_costs(from_rows(gather(rows, absent)), points, metric)[0]
    merges = merge_clusters(points, method, metric, budget)
    return _with_weightless(merges, to_host(present), to_host(absent), to_host(nearest))


def tree_of_distances(
    distances: HostArray, weight: HostArray, method: Linkage, budget: int | None
) -> HostArray:
    """Return the linkage matrix for condensed distances."""
    if weight.all():
        return linkage_matrix(merge_condensed(distances, weight, method, budget), len(weight))
    present = np.flatnonzero(weight)
    absent = np.flatnonzero(weight == 0)
    starts = row_starts(len(weight))

    def between(row: int, others: HostArray) -> Array:
        low = np.minimum(row, others)
        return distances[starts[low] + np.maximum(row, others) - low - 1]

    m = len(present)
    require(4 * m * m + matrix_bytes(m, method), budget, f"The {method.name} linkage of {m:,} rows")
    among_present = np.empty(m * (m - 1) // 2)
    for i, start in enumerate(row_starts(m)):
        among_present[start : start + m - i - 1] = between(present[i], present[i + 1 :])
    merges = merge_condensed(among_present, weight[present], method, budget)
    nearest = np.array([between(row, present).argmin() for row in absent.tolist()])
    return _with_weightless(merges, present, absent, nearest)


def scipy_distances(
    rows: HostArray, metric: Metric, budget: int | None, afterwards: int
) -> HostArray:
    """Return condensed distances under a metric that only SciPy computes.

    Refuse first if they would leave no room for the bytes that the job needs ``afterwards``.
    """
    n = len(rows)
    square = 8 * n * n if takes_tables(metric.name) else 0
    needed = 4 * n * (n - 1) + max(square, afterwards)
    require(needed, budget, f"The metric {metric.name!r} on {n:,} rows")
    return metric.condensed(rows)


def _with_weightless(
    merges: Merges, present: HostArray, absent: HostArray, nearest: HostArray
) -> HostArray:
    """Join each row of no weight to its nearest other row, first and at no cost."""
    free = Merges(present[nearest], absent, np.zeros(len(absent)))
    return linkage_matrix(
        concatenate_merges([free, merges.renamed(present)]), len(present) + len(absent)
    )


def centres_for(clusters: Clusters, method: Linkage) -> Clusters:
    """Return the clusters with the centres that a linkage compares: their means, or their sums."""
    if method.criterion.placement != SUM:
        return clusters
    if is_sparse(clusters.mean):
        raise ValueError("The linear_sum linkage cannot use sparse rows.")
    sums = from_rows(clusters.mean * clusters.weight[:, None], clusters.weight)
    return sums._replace(first_row=clusters.first_row)


def merge_clusters(
    clusters: Clusters, method: Linkage, metric: Metric, budget: int | None
) -> Merges:
    """Return all merges, in order and with their heights, of clusters numbered from 0."""
    n, ids = clusters.mean.shape[0], clusters.first_row
    if method.name == "average" and metric.is_squared:
        method = LINKAGES["inter"]._replace(factor=metric.factor)
    copies: list[Merges] = []
    if method.criterion.placement != SUM:
        clusters, ids, copies = _collapse(clusters)
    if method.on_means:
        merges = method.finished(merge_means(centres_for(clusters, method), ids, method, budget), n)
    elif method.name == "single":
        merges = _single(clusters, ids, metric)
        merges = merges._replace(cost=metric.report(merges.cost))
    else:
        points, weight = gather(clusters.mean, ids), gather(clusters.weight, ids)
        merges = merge_pairwise(points, weight, method, metric, budget).renamed(to_host(ids))
    return concatenate_merges([*copies, merges])


def merge_pairwise(
    points: Array,
    weight: Array,
    method: Linkage,
    metric: Metric,
    budget: int | None,
    given: Merges | None = None,
) -> Merges:
    """Return complete, average or weighted merges after those ``given``, with their heights."""
    criterion = method.criterion._replace(power=metric.power)
    if metric.name == "haversine" and criterion.placement == COMPLETE:
        # The longest chord spans the longest arc.
        merges = merge_rows(points, weight, criterion, 1.0, budget, given)
        return merges._replace(cost=metric.report(merges.cost))
    if needs_distance_rows(points, metric):
        return merge_by_distances(
            to_host(points), to_host(weight), criterion, metric, budget, given
        )
    merges = merge_rows(points, weight, criterion, metric.degree, budget, given)
    return merges._replace(cost=merges.cost * metric.factor)


def _collapse(clusters: Clusters) -> tuple[Clusters, Array, list[Merges]]:
    """Merge identical points in balanced trees; return the clusters, those left and the merges."""
    backend, xp = backend_of(clusters.mean), namespace(clusters.mean)
    first, own = first_duplicates(clusters, points_only=True), clusters.first_row
    (ids,) = backend.select(first == own)
    if ids.shape[0] == own.shape[0]:
        return clusters, ids, []
    weight, merges = xp.asarray(clusters.weight, copy=True), []
    for left, right in balanced_pairs(first):
        weight = backend.put(weight, left, gather(weight, left) + gather(weight, right))
        merges.append(Merges(to_host(left), to_host(right), np.zeros(left.shape[0])))
    return clusters._replace(weight=weight), ids, merges


def merge_means(
    clusters: Clusters, ids: Array, method: Linkage, budget: int | None, enough: int = 1
) -> Merges:
    """Return merges of ``clusters[ids]``, with all those that greedily leave ``enough``."""
    parts = []
    suits_rounds = method.criterion.cost in REDUCIBLE and ids.shape[0] > reciprocal_nn.FEW
    if suits_rounds and not is_tied(clusters, ids, method.criterion):
        merges, clusters = reciprocal_nn.merge_in_rounds(clusters, ids, method.criterion)
        parts, enough = [merges], 1  # Rounds run ahead of the greedy order.
    else:
        clusters = subset(clusters, ids)
    merge_rest = merge_sparse_means if is_sparse(clusters.mean) else merge_greedily
    return concatenate_merges([*parts, merge_rest(clusters, method.criterion, enough, budget)])


def _single(points: Clusters, ids: Array, metric: Metric) -> Merges:
    power = metric.power
    is_few = ids.shape[0] <= reciprocal_nn.FEW and not uncompiled.get()
    if not is_few or is_sparse(points.mean) or metric.cost != DISTANCE:
        return spanning_tree(weighed(points, metric), ids, power, cost=metric.cost)
    if ids.shape[0] < points.mean.shape[0]:
        points = readonly_subset(points, ids)
    matrix = halving_matrix(clusters_to_host(points), power)
    starts = np.arange(len(matrix)) * (matrix.shape[1] + 1) + 1
    return single_linkage(matrix.reshape(-1), starts).renamed(to_host(ids))
