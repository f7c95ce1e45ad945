"""Agglomeration under a connectivity graph, on the host."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph, triu

from gpuclust._core.arrays import is_sparse
from gpuclust._core.clusters import from_rows, subset
from gpuclust._core.dendrogram import (
    Merges,
    by_cost,
    concatenate_merges,
    empty_merges,
    linkage_matrix,
)
from gpuclust._core.linkages import Linkage
from gpuclust._core.metrics import Metric
from gpuclust._linkage.agglomerate import centres_for, merge_pairwise, scipy_distances
from gpuclust._linkage.boruvka import spanning_tree
from gpuclust._linkage.boruvka_matrix import single_linkage
from gpuclust._linkage.condensed import matrix_bytes, merge_condensed, row_starts
from gpuclust._linkage.greedy.features import merge_greedily
from gpuclust._linkage.greedy.graph import merge_along
from gpuclust._neighbors.by_metric import paired_distances, weighed
from gpuclust._typing import HostArray


def connected_tree(
    data: HostArray,
    weight: HostArray,
    graph: Any,
    method: Linkage,
    metric: Metric,
    budget: int | None,
) -> tuple[HostArray, int]:
    """Return the linkage matrix, and the number of connected components of the graph.

    ``data`` is transformed rows, or condensed distances. Components merge last, by the
    unconstrained linkage, at no less than the height of any merge before.
    """
    n = len(weight)
    linked = coo_array(graph != 0)
    linked = triu(linked + linked.T, k=1, format="coo")
    left = linked.row.astype(np.int64)
    right = linked.col.astype(np.int64)
    n_components, labels = csgraph.connected_components(linked, directed=False)
    if data.ndim == 2 and not metric.is_searchable:
        afterwards = matrix_bytes(n, method) if n_components > 1 else 0
        data = scipy_distances(data, metric, budget, afterwards)
    if method.on_means and is_sparse(data):
        raise ValueError(
            f"With connectivity, the {method.name} linkage needs dense rows. Sparse ones take "
            "single, complete, average and weighted."
        )
    if method.on_means:
        clusters = subset(centres_for(from_rows(data, weight), method), np.arange(n))
        within = merge_along(clusters, method.criterion, Merges(left, right, np.zeros(len(left))))
        rest = subset(clusters, np.delete(np.arange(n), within.right))
        between = merge_greedily(rest, method.criterion, budget=budget)
    else:
        edges = Merges(left, right, _lengths(data, n, left, right, metric))
        if method.name == "single":
            within = minimum_spanning_forest(edges, n)
        else:
            within = merge_along(
                from_rows(np.empty((n, 0)), weight.copy()), method.criterion, edges
            )
        between = empty_merges()
        if n_components > 1:
            between = _join_components(
                data, weight, labels.astype(np.int64), within, method, metric, budget
            )
    merges = concatenate_merges([within, between])
    heights = method.heights(merges.cost)
    heights[len(within.cost) :] = np.maximum.accumulate(heights)[len(within.cost) :]
    return linkage_matrix(merges._replace(cost=heights), n), n_components


def _lengths(data: HostArray, n: int, left: HostArray, right: HostArray, metric: Metric) -> Any:
    if data.ndim == 1:
        return data[row_starts(n)[left] + right - left - 1]
    points = from_rows(data)
    return paired_distances(points, left, points, right, metric)


def minimum_spanning_forest(edges: Merges, n: int) -> Merges:
    edges = by_cost(edges, edges.left * n + edges.right)
    # Positions stand in for lengths: they never tie, and SciPy would take a 0 for no edge.
    positions = np.arange(1.0, len(edges.cost) + 1)
    forest = csgraph.minimum_spanning_tree(
        coo_array((positions, (edges.left, edges.right)), shape=(n, n))
    )
    return edges.at(np.sort(forest.data).astype(np.int64) - 1)


def _join_components(
    data: HostArray,
    weight: HostArray,
    labels: HostArray,
    within: Merges,
    method: Linkage,
    metric: Metric,
    budget: int | None,
) -> Merges:
    if data.ndim == 1:
        if method.name == "single":
            return single_linkage(data, row_starts(len(weight)), labels)
        return merge_condensed(data, weight, method, budget, within)
    if method.name == "single":
        points = weighed(from_rows(data), metric)
        edges = spanning_tree(points, np.arange(len(data)), metric.power, labels, metric.cost)
        return edges._replace(cost=metric.report(edges.cost))
    return merge_pairwise(data, weight, method, metric, budget, within)
