"""FINCH's step from a level to an exact number of clusters."""

from collections.abc import Callable

import numpy as np

from gpuclust import _progress as progress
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

_BAND = 128  # rows of distances that are computed in one call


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
    """Merge the closest means until ``k`` are left, by Müllner's generic algorithm.

    Each cluster's key is a lower bound on its distance to the later ones.
    """
    weight, mean, m = clusters.weight, clusters.mean, len(clusters.weight)
    require(8 * m * m, None, f"Refining {m:,} clusters under the metric {metric.name!r}")
    gaps = np.empty((m, m))  # Only entries above the diagonal are read.
    for top in range(0, m, _BAND):
        gaps[top : top + _BAND, top:] = metric.between(mean[top : top + _BAND], mean[top:])
    keys = np.array([gaps[a, a + 1 :].min(initial=np.inf) for a in range(m)])
    live = np.arange(m)
    merges = empty_merges(m - k)
    for step in range(m - k):
        a, b = _closest(gaps, keys, live)
        merges.left[step], merges.right[step] = a, b
        mean[a] += (mean[b] - mean[a]) * (weight[b] / (weight[a] + weight[b]))
        weight[a] += weight[b]
        live = live[live != b]
        keys[b] = np.inf
        to_merged = metric.between(mean[a : a + 1], mean[live])[0]
        place = int(np.searchsorted(live, a))
        earlier, later = live[:place], live[place + 1 :]
        gaps[earlier, a] = to_merged[:place]
        gaps[a, later] = to_merged[place + 1 :]
        keys[earlier] = np.minimum(keys[earlier], to_merged[:place])
        keys[a] = to_merged[place + 1 :].min(initial=np.inf)
        progress.pulse()
    return merges


def _closest(gaps: HostArray, keys: HostArray, live: HostArray) -> tuple[int, int]:
    """Return the closest live pair, with ties to the lowest, raising stale keys on the way."""
    while True:
        a = int(keys.argmin())
        later = live[np.searchsorted(live, a) + 1 :]
        row = gaps[a, later]
        nearest = row.min(initial=np.inf)
        if nearest == keys[a]:
            return a, int(later[row.argmin()])
        keys[a] = nearest
