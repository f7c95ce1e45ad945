"""From a minimum spanning tree to its dendrogram, and on to the condensed tree.

A *level* is a run of merges of equal height that make one cluster. It counts as one merge of many.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends import backend_of
from gpuclust._core.dendrogram import Merges, find, linkage_matrix
from gpuclust._jit import kernel
from gpuclust._typing import HostArray

ROOT = 0


@kernel
def _point_down(edges: Merges, parent: HostArray, pointers: Merges, rank: HostArray) -> None:
    """Write the pointer representation of sorted edges, and the rank of each row's height.

    A row points to the lowest row of the cluster in which it first stops being the lowest.
    """
    start, n_heights = 0, 0
    while start < len(edges.cost):
        stop = start
        n_heights += 1
        while stop < len(edges.cost) and edges.cost[stop] == edges.cost[start]:
            a, b = find(parent, edges.left[stop]), find(parent, edges.right[stop])
            parent[max(a, b)] = min(a, b)
            edges.right[stop] = max(a, b)
            stop += 1
        for row in edges.right[start:stop]:
            pointers.left[row] = find(parent, row)
            pointers.cost[row] = edges.cost[start]
            rank[row] = n_heights
        start = stop


def dendrogram(edges: Merges) -> HostArray:
    """Return SciPy's matrix, which is the same for every minimum tree of the same rows.

    The parts of a level merge in order of their lowest rows.
    """
    n = len(edges.cost) + 1
    pointers = Merges(np.zeros(n, np.int64), np.arange(n), np.zeros(n))
    rank = np.zeros(n, np.int64)
    _point_down(edges.at(np.argsort(edges.cost)), np.arange(n), pointers, rank)
    rows, _ = backend_of(rank).grouped(rank)
    return linkage_matrix(pointers.at(rows[1:]), n)  # Row 0 points nowhere.


class Hierarchy(NamedTuple):
    """The clusters of at least ``min_cluster_size`` rows, as the distance falls. Parents first."""

    parent: HostArray  # int64, or -1 at the root
    size: HostArray  # int64, at birth
    birth: HostArray  # the height at which it splits from its parent; infinite at the root
    #: The last height at which rows leave it, or it splits. A height of 0 is an infinite density,
    #: which would make every ratio 0, so it is passed over. Infinite if there is no other.
    death: HostArray
    stability: HostArray  # the sum over its rows of ``1 / height`` on leaving, less that at birth


class CondensedTree(NamedTuple):
    """The clusters, and where each row drops out of them."""

    clusters: Hierarchy
    last_cluster: HostArray  # (n,) int64
    exit_height: HostArray  # (n,)


class _Nodes(NamedTuple):
    """Working memory, for each row and then each merge."""

    n_large: HostArray  # how many parts of its level are large
    in_large: HostArray  # the rows in those parts
    cluster: HostArray
    exit_height: HostArray  # -1 while it is in its cluster


@kernel
def _count_large_parts(matrix: HostArray, min_size: int, nodes: _Nodes) -> None:
    n = len(matrix) + 1
    for step in range(len(matrix)):
        for side in range(2):
            child = int(matrix[step, side])
            if child < n:
                continue
            if matrix[child - n, 2] == matrix[step, 2]:
                nodes.n_large[n + step] += nodes.n_large[child]
                nodes.in_large[n + step] += nodes.in_large[child]
            elif matrix[child - n, 3] >= min_size:
                nodes.n_large[n + step] += 1
                nodes.in_large[n + step] += int(matrix[child - n, 3])


@kernel
def _descend(matrix: HostArray, min_size: int, nodes: _Nodes, clusters: Hierarchy) -> int:
    """Follow the clusters down from the root; return how many there are."""
    n, count = len(matrix) + 1, 1
    for step in range(len(matrix) - 1, -1, -1):
        node, height = n + step, matrix[step, 2]
        cluster, exit_height = nodes.cluster[node], nodes.exit_height[node]
        splits = nodes.n_large[node] > 1
        is_top_of_level = nodes.in_large[node] >= 0
        if exit_height < 0 and is_top_of_level:
            # Rows are counted a level at a time, so that their order cannot change the rounding.
            leaving = matrix[step, 3] - (0 if splits else nodes.in_large[node])
            clusters.stability[cluster] += leaving * (1 / height - 1 / clusters.birth[cluster])
            if height > 0:
                clusters.death[cluster] = height
        for side in range(2):
            child = int(matrix[step, side])
            nodes.cluster[child] = cluster
            nodes.exit_height[child] = exit_height
            if exit_height >= 0:
                continue
            if child >= n and matrix[child - n, 2] == height:
                nodes.n_large[child] = nodes.n_large[node]
                nodes.in_large[child] = -1
            elif child < n or matrix[child - n, 3] < min_size:
                nodes.exit_height[child] = height
            elif splits:
                nodes.cluster[child] = count
                clusters.parent[count] = cluster
                clusters.size[count] = int(matrix[child - n, 3])
                clusters.birth[count] = height
                count += 1
    return count


def condense(matrix: HostArray, min_size: int) -> CondensedTree:
    """Return the tree of the clusters with ``min_size`` rows, which is at least 2, or more."""
    n = len(matrix) + 1
    nodes = _Nodes(
        n_large=np.zeros(2 * n - 1, np.int32),
        in_large=np.zeros(2 * n - 1, np.int32),
        cluster=np.full(2 * n - 1, ROOT),
        exit_height=np.full(2 * n - 1, -1.0),
    )
    most = 2 * (n // min_size) + 1
    clusters = Hierarchy(
        parent=np.full(most, -1),
        size=np.full(most, n),
        birth=np.full(most, math.inf),
        death=np.full(most, math.inf),
        stability=np.zeros(most),
    )
    _count_large_parts(matrix, min_size, nodes)
    count = _descend(matrix, min_size, nodes, clusters)
    clusters = Hierarchy(*(field[:count] for field in clusters))
    return CondensedTree(clusters, nodes.cluster[:n], nodes.exit_height[:n])
