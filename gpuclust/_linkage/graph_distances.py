"""Linkage of sparse distances, where a pair that is absent is no pair of neighbours."""

import math

import numpy as np
from scipy.sparse import coo_array, csgraph

from gpuclust._core.clusters import from_rows
from gpuclust._core.dendrogram import Merges, concatenate_merges, in_greedy_order, linkage_matrix
from gpuclust._core.linkages import Linkage
from gpuclust._linkage.connectivity import minimum_spanning_forest
from gpuclust._linkage.greedy.graph import merge_along
from gpuclust._typing import HostArray


def tree_of_edges(edges: Merges, weight: HostArray, method: Linkage) -> tuple[HostArray, int]:
    """Return the linkage matrix, and the number of connected components of the graph."""
    n = len(weight)
    if method.on_means:
        raise ValueError(
            f"The {method.name} linkage needs the distance of every pair, but these are sparse. "
            "Use single, complete, average or weighted."
        )
    if not weight.all():
        raise ValueError("With sparse distances, no sample_weight may be zero.")
    if method.name == "single":
        within = minimum_spanning_forest(edges, n)
    else:
        clusters = from_rows(np.empty((n, 0)), weight.copy())
        within = in_greedy_order(merge_along(clusters, method.criterion, edges), n)
    return linkage_matrix(joined_at_infinity(within, n), n), n - len(within.cost)


def joined_at_infinity(forest: Merges, n: int) -> Merges:
    """Join every component to the largest, smallest first, so that a cut keeps large ones apart."""
    graph = coo_array((np.ones(len(forest.cost)), (forest.left, forest.right)), shape=(n, n))
    labels = csgraph.connected_components(graph, directed=False)[1]
    _, first_rows, sizes = np.unique(labels, return_index=True, return_counts=True)
    by_size = first_rows[np.lexsort((first_rows, -sizes))]
    others = by_size[:0:-1]
    between = Merges(np.full(len(others), by_size[0]), others, np.full(len(others), math.inf))
    return concatenate_merges([forest, between])
