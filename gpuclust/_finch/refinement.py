"""FINCH's step from a level to an exact number of clusters."""

from collections.abc import Callable

import numpy as np

from gpuclust._backends.memory import require
from gpuclust._backends.transfer import asarray_like, clusters_to_host, to_host
from gpuclust._core.arrays import gather, is_sparse, namespace
from gpuclust._core.clusters import Clusters, from_rows, subset
from gpuclust._core.criteria import DICE, DIRECTION, NEAREST, Criterion
from gpuclust._core.cuts import OUTLIER, cut_to_large
from gpuclust._core.dendrogram import Merges, empty_merges, linkage_matrix
from gpuclust._core.metrics import Metric, directions
from gpuclust._finch.by_products import merge_by_products
from gpuclust._finch.levels import Level
from gpuclust._linkage.by_matrix import merge_sparse_means
from gpuclust._linkage.greedy.features import merge_greedily
from gpuclust._neighbors.groups import (
    connected_components,
    consecutive_labels,
)
from gpuclust._typing import Array, HostArray


def refined(
    rows: Callable[[], Array], own: Array, levels: list[Level], k: int, metric: Metric
) -> Array:
    """Return labels for exactly ``k`` clusters.

    Start from the coarsest level that has enough, and keep merging the two closest means.
    ``rows`` is called only if no level has.
    """
    enough = [level for level in levels if level.clusters.mean.shape[0] >= k]
    if k == 1:
        return namespace(own).zeros_like(own)
    labels, clusters = enough[-1] if enough else Level(own, from_rows(rows()))
    own = np.arange(clusters.mean.shape[0])
    if len(own) == k:
        return labels
    merges = _closest_merges(clusters, k, metric)
    own[merges.right] = merges.left
    return gather(asarray_like(consecutive_labels(connected_components(own))[0], labels), labels)


def refined_to_large(
    rows: Callable[[], Array],
    own: Array,
    levels: list[Level],
    k: int,
    metric: Metric,
    min_size: float | None,
) -> Array:
    """Like ``refined``, but only clusters of ``min_size`` count, and other rows get -1.

    If no level can be refined to ``k`` such clusters, there are as many as can be had.
    """
    if min_size is None:
        return refined(rows, own, levels, k, metric)
    if k == 1:
        return namespace(own).zeros_like(own) - int(own.shape[0] < min_size)
    enough = [level for level in levels if level.clusters.mean.shape[0] >= k]
    best, most = own, -1
    for labels, clusters in enough[::-1] or [Level(own, from_rows(rows()))]:
        m, d = clusters.mean.shape
        if d == 0:  # It was too large to gather from Dask.
            break
        weight = to_host(clusters.weight)
        tree = linkage_matrix(_closest_merges(clusters, 1, metric), m)
        parent = _by_first_member(cut_to_large(tree, k, min_size, weight))
        if parent.max() + 1 > most:
            best, most = gather(asarray_like(parent, labels), labels), parent.max() + 1
        if most == k or weight.max() < min_size:  # A finer level would only add small merges.
            break
    return best


def _by_first_member(labels: HostArray) -> HostArray:
    """Renumber clusters in the order of their first members. Outliers keep -1."""
    names, first = np.unique(labels, return_index=True)
    number = np.argsort(np.argsort(first[names != OUTLIER]))
    renumbered: HostArray = np.append(number, OUTLIER)[labels]
    return renumbered


def _closest_merges(clusters: Clusters, k: int, metric: Metric) -> Merges:
    """Merge the two closest means until ``k`` are left. Merges name clusters by position."""
    own = np.arange(clusters.mean.shape[0])
    clusters = subset(clusters_to_host(clusters), own)._replace(first_row=own)
    if not metric.is_searchable:
        return _by_scipy(clusters, k, metric)
    if metric.cost == DICE or (metric.is_angular and is_sparse(clusters.mean)):
        return merge_by_products(clusters, k, metric)
    if is_sparse(clusters.mean):
        return merge_sparse_means(clusters, NEAREST, k, None)
    if not metric.is_angular:
        return merge_greedily(clusters, Criterion(power=metric.power), k)
    unit, length = directions(clusters.mean)
    clusters = subset(from_rows(unit, np.maximum(clusters.weight * length, 1e-200)), own)
    return merge_greedily(clusters, Criterion(placement=DIRECTION), k)


def _by_scipy(clusters: Clusters, k: int, metric: Metric) -> Merges:
    weight, mean, m = clusters.weight, clusters.mean, len(clusters.weight)
    require(8 * m * m, None, f"Refining {m:,} clusters under the metric {metric.name!r}")
    gaps, merges = metric.between(mean, mean), empty_merges(m - k)
    np.fill_diagonal(gaps, np.inf)
    for step in range(m - k):
        a, b = sorted(divmod(int(gaps.argmin()), m))
        merges.left[step], merges.right[step] = a, b
        mean[a] += (mean[b] - mean[a]) * (weight[b] / (weight[a] + weight[b]))
        weight[a] += weight[b]
        gaps[b] = gaps[:, b] = np.inf
        gaps[a] = gaps[:, a] = np.where(
            np.isinf(gaps[a]), np.inf, metric.between(mean[a : a + 1], mean)[0]
        )
    return merges
