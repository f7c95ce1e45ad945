"""FINCH (Sarfraz, Sharma and Stiefelhagen, 2019): link each to its first neighbour, and repeat."""

from typing import NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._algorithms.greedy.features import merge_greedily
from gpuclust._algorithms.groups import components, lowest_by_label, merged_by_label, numbered
from gpuclust._algorithms.nearest import as_points, nearest, paired_distances
from gpuclust._backends import backend_of
from gpuclust._backends.memory import require
from gpuclust._backends.transfer import beside, clusters_to_host, to_host
from gpuclust._model.arrays import arange, gather, namespace
from gpuclust._model.clusters import Clusters, halving_sum, of_rows, subset
from gpuclust._model.criteria import DIRECTION, Criterion
from gpuclust._model.dendrogram import Merges, empty_merges
from gpuclust._model.metrics import Metric, directions
from gpuclust._typing import Array

REPRESENTATIVES = ("mean", "mean_of_means", "prototype", "prototype_of_means")
#: Rows whose distances to a mean agree this closely tie, and the first is the prototype. Both
#: rows of a pair are equally near its mean, and rounding must not choose between them.
PROTOTYPE_TIE = 1e-9


class Level(NamedTuple):
    """One partition. Clusters are numbered in the order of their first rows."""

    labels: Array  # (n,)
    clusters: Clusters  # over the original rows, whatever the representative


def levels_of(
    rows: Array,
    metric: Metric,
    representative: str,
    early_exit: bool,
    first: Array | None = None,
) -> list[Level]:
    """Return the levels, finest first, short of the one with a single cluster.

    ``rows`` have had the metric's linear transform. ``first`` gives their first neighbours.
    """
    xp, n = namespace(rows), rows.shape[0]
    clusters = centres = of_rows(rows)
    points = originals = as_points(clusters, metric)
    labels, longest = arange(n, rows), None
    levels: list[Level] = []
    while (count := clusters.mean.shape[0]) > 1:
        link = nearest(points, None, metric)[0] if levels or first is None else first
        if early_exit and levels:
            link = xp.where(
                _link_lengths(points, link, metric) > longest, arange(count, link), link
            )
        elif early_exit:
            longest = _longest_link(points, link, metric)
        parent, leaders = numbered(components(link))
        progress.advance(count - leaders.shape[0])
        if leaders.shape[0] in (1, count):
            break
        labels, clusters = gather(parent, labels), merged_by_label(clusters, parent, leaders)
        if levels and representative.endswith("of_means"):
            centres = merged_by_label(
                centres._replace(weight=xp.ones_like(centres.weight)), parent, leaders
            )
        else:
            centres = clusters
        levels.append(Level(labels, clusters))
        if early_exit and len(levels) > 1 and count - leaders.shape[0] <= 1:
            break
        points = as_points(centres, metric)
        if representative.startswith("prototype"):
            gaps = paired_distances(originals, arange(n, rows), points, labels, metric)
            chosen = lowest_by_label(gaps, labels, leaders.shape[0], PROTOTYPE_TIE)
            points = of_rows(gather(originals.mean, chosen))
    return levels


def _link_lengths(points: Clusters, link: Array, metric: Metric) -> Array:
    """Return each link's length, doubled if it is mutual: the authors' code counts it twice."""
    own = arange(link.shape[0], link)
    lengths = paired_distances(points, own, points, link, metric)
    return namespace(link).where(gather(link, link) == own, 2 * lengths, lengths)


def _longest_link(points: Clusters, link: Array, metric: Metric) -> Array:
    """Return the longest distance between first neighbours, or between rows that share one."""
    xp, backend, own = namespace(link), backend_of(link), arange(link.shape[0], link)
    longest = xp.max(_link_lengths(points, link, metric))
    # A copy of a row adds no length that the link to the original lacks.
    (distinct,) = backend.select(backend.first_copies(points.mean) == own)
    places, rank = backend.grouped(gather(link, distinct))
    rows, later, gap = gather(distinct, places), arange(rank.shape[0], rank), 1
    while (later := gather(later, backend.select(gather(rank, later) >= gap)[0])).shape[0]:
        lengths = paired_distances(
            points, gather(rows, later), points, gather(rows, later - gap), metric
        )
        longest, gap = xp.maximum(longest, xp.max(lengths)), gap + 1
    return longest


def natural_size(levels: list[Clusters], n: int) -> int:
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


def refined(rows: Array, levels: list[Level], k: int, metric: Metric) -> Array:
    """Return labels for exactly ``k`` clusters.

    Start from the coarsest level that has enough, and keep merging the two closest means.
    """
    enough = [level for level in levels if level.clusters.mean.shape[0] >= k]
    if k == 1:
        return namespace(rows).zeros_like(arange(rows.shape[0], rows))
    labels, clusters = enough[-1] if enough else Level(arange(rows.shape[0], rows), of_rows(rows))
    own = np.arange(clusters.mean.shape[0])
    if len(own) == k:
        return labels
    clusters = subset(clusters_to_host(clusters), own)._replace(rank=own)
    criterion = Criterion(power=metric.power)
    if metric.is_angular:
        unit, length = directions(clusters.mean)
        clusters = subset(of_rows(unit, np.maximum(clusters.weight * length, 1e-200)), own)
        criterion = Criterion(placement=DIRECTION)
    merges = (
        merge_greedily(clusters, criterion, k)
        if metric.is_searchable
        else _by_scipy(clusters, k, metric)
    )
    own[merges.right] = merges.left
    return gather(beside(numbered(components(own))[0], labels), labels)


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
