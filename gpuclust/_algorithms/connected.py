"""Agglomeration under a connectivity graph, on the host."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph, triu

from gpuclust._algorithms.condensed import merge_condensed, row_starts
from gpuclust._algorithms.forest import single_linkage
from gpuclust._algorithms.greedy.features import merge_greedily
from gpuclust._algorithms.greedy.graph import merge_along
from gpuclust._algorithms.greedy.members import merge_rows
from gpuclust._algorithms.hierarchy import centres_for
from gpuclust._algorithms.spanning import spanning_tree
from gpuclust._model.clusters import of_rows, subset
from gpuclust._model.criteria import Criterion
from gpuclust._model.dendrogram import Merges, by_cost, chained, linkage_matrix
from gpuclust._model.linkages import Linkage
from gpuclust._model.metrics import Metric
from gpuclust._search.partners import pair_costs
from gpuclust._typing import HostArray


def connected_tree(
    data: HostArray,
    weight: HostArray,
    graph: Any,
    method: Linkage,
    metric: Metric,
    budget: int | None,
) -> tuple[HostArray, int]:
    """Return the linkage matrix, and the number of parts that the graph has.

    ``data`` is transformed rows, or condensed distances. Separate parts merge last, by the
    unconstrained linkage, at no less than the height of any merge before.
    """
    n, linked = len(weight), coo_array(graph != 0)
    linked = triu(linked + linked.T, k=1, format="coo")
    left, right = linked.row.astype(np.int64), linked.col.astype(np.int64)
    parts, labels = csgraph.connected_components(linked, directed=False)
    if method.on_means:
        clusters = subset(centres_for(of_rows(data, weight), method), np.arange(n))
        inner = merge_along(clusters, method.criterion, Merges(left, right, np.zeros(len(left))))
        rest = subset(clusters, np.delete(np.arange(n), inner.right))
        outer = merge_greedily(rest, method.criterion, budget=budget)
    else:
        edges = Merges(left, right, _lengths(data, n, left, right, metric))
        if method.name == "single":
            inner = _spanning_edges(edges, n)
        else:
            inner = merge_along(of_rows(np.empty((n, 0)), weight.copy()), method.criterion, edges)
        outer = inner.at(slice(0))
        if parts > 1:
            outer = _bridges(data, weight, labels.astype(np.int64), inner, method, metric, budget)
    merges = chained([inner, outer])
    heights = method.heights(merges.cost)
    heights[len(inner.cost) :] = np.maximum.accumulate(heights)[len(inner.cost) :]
    return linkage_matrix(merges._replace(cost=heights), n), parts


def _lengths(data: HostArray, n: int, left: HostArray, right: HostArray, metric: Metric) -> Any:
    if data.ndim == 1:
        return data[row_starts(n)[left] + right - left - 1]
    points = of_rows(data)
    return metric.report(pair_costs(points, left, points, right, Criterion(power=metric.power)))


def _spanning_edges(edges: Merges, n: int) -> Merges:
    edges = by_cost(edges, edges.left * n + edges.right)
    # Places stand in for lengths: they never tie, and SciPy would take a length of 0 for no edge.
    places = coo_array((np.arange(len(edges.cost)) + 1.0, (edges.left, edges.right)), shape=(n, n))
    return edges.at(np.sort(csgraph.minimum_spanning_tree(places).data).astype(np.int64) - 1)


def _bridges(
    data: HostArray,
    weight: HostArray,
    labels: HostArray,
    inner: Merges,
    method: Linkage,
    metric: Metric,
    budget: int | None,
) -> Merges:
    if data.ndim == 1:
        if method.name == "single":
            return single_linkage(data, row_starts(len(weight)), labels)
        return merge_condensed(data, weight, method, budget, inner)
    if method.name == "single":
        edges = spanning_tree(of_rows(data), np.arange(len(data)), metric.power, labels)
        return edges._replace(cost=metric.report(edges.cost))
    criterion = method.criterion._replace(power=metric.power)
    merges = merge_rows(data, weight, criterion, metric.degree, budget, inner)
    return merges._replace(cost=merges.cost * metric.factor)
