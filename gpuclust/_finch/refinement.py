"""FINCH's step from a level to an exact number of clusters."""

from collections.abc import Callable

import numpy as np

from gpuclust._backends.memory import require
from gpuclust._backends.transfer import asarray_like, clusters_to_host
from gpuclust._core.arrays import gather, namespace
from gpuclust._core.clusters import Clusters, from_rows, subset
from gpuclust._core.criteria import DIRECTION, Criterion
from gpuclust._core.dendrogram import Merges, empty_merges
from gpuclust._core.metrics import Metric, directions
from gpuclust._finch.levels import Level
from gpuclust._linkage.greedy.features import merge_greedily
from gpuclust._neighbors.groups import (
    connected_components,
    consecutive_labels,
)
from gpuclust._typing import Array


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
    clusters = subset(clusters_to_host(clusters), own)._replace(first_row=own)
    criterion = Criterion(power=metric.power)
    if metric.is_angular:
        unit, length = directions(clusters.mean)
        clusters = subset(from_rows(unit, np.maximum(clusters.weight * length, 1e-200)), own)
        criterion = Criterion(placement=DIRECTION)
    merges = (
        merge_greedily(clusters, criterion, k)
        if metric.is_searchable
        else _by_scipy(clusters, k, metric)
    )
    own[merges.right] = merges.left
    return gather(asarray_like(consecutive_labels(connected_components(own))[0], labels), labels)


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
