"""FINCH (Sarfraz, Sharma and Stiefelhagen, 2019): link each to its first neighbour, and repeat."""

from typing import Any, NamedTuple

from gpuclust import _progress as progress
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import arange, gather, namespace
from gpuclust._core.clusters import from_rows
from gpuclust._core.metrics import Metric
from gpuclust._finch.siblings import widest_among_siblings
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
        return widest_among_siblings(points, link, self.metric)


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
    unmeasured = None
    while count > 1:
        link = steps.links(points) if levels or first is None else first
        if early_exit:
            # The authors' code counts a mutual link twice.
            lengths, mutual = steps.gaps(points, points, link), gather(link, link) == own[:count]
            lengths = xp.where(mutual, 2 * lengths, lengths)
            needed = float(to_host(xp.max(lengths)))
            if not levels:
                longest, unmeasured = needed, link
            elif needed > longest:
                # Siblings count as linked too. They are many around a hub, so measure them late.
                if unmeasured is not None:
                    longest = max(longest, steps.widest(originals, unmeasured))
                    unmeasured = None
                link = xp.where(lengths > longest, own[:count], link)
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
