"""FINCH (Sarfraz, Sharma and Stiefelhagen, 2019): link each to its first neighbour, and repeat."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends import backend_of
from gpuclust._backends.memory import require
from gpuclust._backends.transfer import asarray_like, clusters_to_host, to_host
from gpuclust._core.arrays import arange, gather, namespace
from gpuclust._core.clusters import Clusters, from_rows, halving_sum, subset
from gpuclust._core.criteria import DIRECTION, Criterion
from gpuclust._core.dendrogram import Merges, empty_merges
from gpuclust._core.metrics import Metric, directions
from gpuclust._linkage.greedy.features import merge_greedily
from gpuclust._neighbors.by_metric import as_points, nearest_costs, paired_distances
from gpuclust._neighbors.groups import (
    connected_components,
    consecutive_labels,
    lowest_by_label,
    merged_by_label,
)
from gpuclust._neighbors.nearest import NeighborSearch, exact_neighbors
from gpuclust._typing import Array

REPRESENTATIVES = ("mean", "mean_of_means", "prototype", "prototype_of_means")
#: Rows whose distances to a mean agree this closely tie, and the first is the prototype. Both
#: rows of a pair are equally near its mean, and rounding must not choose between them.
PROTOTYPE_TIE = 1e-9


class Level(NamedTuple):
    """One partition. Clusters are numbered in the order of their first rows."""

    labels: Array  # (n,)
    clusters: Any  # over the original rows, whatever the representative


class Steps:
    """The steps from one level to the next, on clusters that are all in one memory."""

    def __init__(self, metric: Metric, neighbors: NeighborSearch = exact_neighbors) -> None:
        self.metric, self.neighbors = metric, neighbors

    def points(self, centres: Any) -> Any:
        """Return what the metric compares."""
        return as_points(centres, self.metric)

    def links(self, points: Any) -> Array:
        """Return each point's first neighbour."""
        return nearest_costs(points, None, self.metric, self.neighbors)[0]

    def merged(self, clusters: Any, parent: Array, leaders: Array, equally: bool) -> Any:
        """Return one cluster for each parent, with its members weighed ``equally`` or by mass."""
        if equally:
            clusters = clusters._replace(weight=namespace(parent).ones_like(clusters.weight))
        return merged_by_label(clusters, parent, leaders)

    def prototypes(self, originals: Any, points: Any, labels: Array) -> Any:
        """Return the member of each cluster that is nearest to its point."""
        gaps = self.gaps(originals, points, labels)
        chosen = lowest_by_label(gaps, labels, points.mean.shape[0], PROTOTYPE_TIE)
        return from_rows(gather(originals.mean, chosen))

    def gaps(self, points: Any, others: Any, ids: Array) -> Array:
        """Return the distance from each point to ``others[ids]``."""
        return paired_distances(points, arange(ids.shape[0], ids), others, ids, self.metric)

    def widest(self, points: Any, link: Array) -> float:
        """Return the longest distance between points that share a first neighbour."""
        xp, backend, own = namespace(link), backend_of(link), arange(link.shape[0], link)
        # A copy of a row adds no length that the link to the original lacks.
        (distinct,) = backend.select(backend.first_occurrences(points.mean) == own)
        places, position = backend.grouped(gather(link, distinct))
        rows, later, gap, longest = (
            gather(distinct, places),
            arange(position.shape[0], position),
            1,
            0.0,
        )
        while (later := gather(later, backend.select(gather(position, later) >= gap)[0])).shape[0]:
            ends = gather(rows, later), gather(rows, later - gap)
            lengths = paired_distances(points, ends[0], points, ends[1], self.metric)
            longest, gap = max(longest, float(to_host(xp.max(lengths)))), gap + 1
        return longest


def levels_of(
    rows: Any,
    own: Array,
    steps: Steps,
    representative: str,
    early_exit: bool,
    first: Array | None = None,
) -> list[Level]:
    """Return the levels, finest first, short of the one with a single cluster.

    ``rows`` are clusters that have had the metric's linear transform, and ``own`` numbers them.
    ``first`` gives their first neighbours, if those are known.
    """
    xp, labels, count, longest = namespace(own), own, own.shape[0], 0.0
    clusters = centres = rows
    points = originals = steps.points(rows)
    levels: list[Level] = []
    while count > 1:
        link = steps.links(points) if levels or first is None else first
        if early_exit:
            # The authors' code counts a mutual link twice.
            lengths, mutual = steps.gaps(points, points, link), gather(link, link) == own[:count]
            lengths = xp.where(mutual, 2 * lengths, lengths)
            if levels:
                link = xp.where(lengths > longest, own[:count], link)
            else:
                longest = max(float(to_host(xp.max(lengths))), steps.widest(points, link))
        parent, leaders = consecutive_labels(connected_components(link))
        merged, count = count - leaders.shape[0], leaders.shape[0]
        progress.advance(merged)
        if count == 1 or merged == 0:
            break
        labels, clusters = gather(parent, labels), steps.merged(clusters, parent, leaders, False)
        of_means = levels and representative.endswith("of_means")
        centres = steps.merged(centres, parent, leaders, True) if of_means else clusters
        levels.append(Level(labels, clusters))
        if early_exit and len(levels) > 1 and merged <= 1:
            break
        points = steps.points(centres)
        if representative.startswith("prototype"):
            points = steps.prototypes(originals, points, labels)
    return levels


def partitions(levels: list[Level], own: Array) -> Array:
    """Return the labels of the rows that ``own`` numbers, with a column for each level."""
    columns = [level.labels[:, None] for level in levels]
    return namespace(own).concat([own[:, None][:, :0], *columns], axis=1)


def default_level_size(levels: list[Clusters], n: int) -> int:
    """Return the size of the level after which the pooled variance rises by the largest factor.

    Levels that average under 20 rows a cluster are passed over, unless there is no other.
    """
    if not levels:
        return 1
    last = clusters_to_host(levels[-1])
    offsets = last.mean - last.mean[0]
    offsets -= np.average(offsets, axis=0, weights=last.weight)
    between = last.weight @ np.einsum("ij,ij->i", offsets, offsets)
    within = [float(to_host(halving_sum(level.sse))) for level in levels]
    sizes = np.array([level.mean.shape[0] for level in levels] + [1])
    variance = np.array([*within, within[-1] + between]) / (n - sizes)
    with np.errstate(over="ignore"):
        jump = variance[1:] / np.maximum(variance[:-1], 1e-300)
    return int(sizes[np.argmax(np.where(sizes[:-1] <= max(n / 20, sizes[-2]), jump, -1))])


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
