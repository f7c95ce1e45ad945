"""Complete linkage's cost in few columns: the farthest pair of rows, by a dual-tree search.

The tree is the dendrogram so far, with a bounding box at each node. Rounding is monotone, so the
farthest corners of two boxes bound their rows' distances to the bit. The power is 1, 2 or infinite.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.dendrogram import Merges
from gpuclust._core.members import Reduction
from gpuclust._jit import jitable, kernel
from gpuclust._native.pairwise import padded
from gpuclust._native.simd import as_unsigned
from gpuclust._native.threads import aligned, each
from gpuclust._typing import HostArray

LOW, HIGH = range(2)


class BoxedDendrogram(NamedTuple):
    """Nodes below ``n`` are the rows, and each merge adds one."""

    corners: HostArray  # (2n, 2, d)
    children: HostArray  # (n, 2), for node n on
    root: HostArray  # (n,) each cluster's node


class Stack(NamedTuple):
    """Pairs of nodes that wait to be searched."""

    nodes: HostArray  # (depth, 2)
    d2: HostArray  # (depth,) between their farthest corners


def leaf_boxes(points: HostArray) -> BoxedDendrogram:
    """Return the dendrogram in which nothing has merged."""
    n, d = points.shape
    corners = np.empty((2 * n, 2, d))
    corners[:n, LOW] = points
    corners[:n, HIGH] = points
    return BoxedDendrogram(corners, np.empty((n, 2), np.int64), np.arange(n))


def empty_stack(largest_cluster: int) -> Stack:
    """Return a stack that is deep enough for any two clusters."""
    depth = 2 * largest_cluster
    return Stack(aligned((depth, 2), np.int64), aligned((depth,), np.float64))


@kernel
def add_merges(tree: BoxedDendrogram, merges: Merges, first_node: int) -> None:
    """Add a node for each merge, in turn."""
    corners = tree.corners
    for step in range(len(merges.cost)):
        node = first_node + step
        a = tree.root[merges.left[step]]
        b = tree.root[merges.right[step]]
        tree.children[node - len(tree.root), 0] = a
        tree.children[node - len(tree.root), 1] = b
        tree.root[merges.left[step]] = node
        for k in range(corners.shape[2]):
            corners[node, LOW, k] = min(corners[a, LOW, k], corners[b, LOW, k])
            corners[node, HIGH, k] = max(corners[a, HIGH, k], corners[b, HIGH, k])


@jitable
def _farthest_corners(corners: HostArray, a: int, b: int, power: float) -> float:
    ours = corners[as_unsigned(a)]
    theirs = corners[as_unsigned(b)]
    d2 = 0.0
    for k in range(corners.shape[2]):
        gap = max(ours[HIGH, k] - theirs[LOW, k], theirs[HIGH, k] - ours[LOW, k])
        if power == 2:
            d2 += gap * gap
        else:
            d2 = d2 + gap if power == 1 else max(d2, gap)
    return d2


@jitable
def _widest_gap(corners: HostArray, a: int, b: int) -> float:
    """Return the largest difference in any one column. Boxes are tight, so two rows have it."""
    ours = corners[as_unsigned(a)]
    theirs = corners[as_unsigned(b)]
    widest = 0.0
    for k in range(corners.shape[2]):
        widest = max(widest, ours[HIGH, k] - theirs[LOW, k], theirs[HIGH, k] - ours[LOW, k])
    return widest


@jitable
def _rooted(d2: float, reduction: Reduction) -> float:
    return math.sqrt(d2) if reduction.degree == 2 else d2


@jitable
def farthest_distance(
    tree: BoxedDendrogram, i: int, j: int, reduction: Reduction, enough: float, stack: Stack
) -> float:
    """Return the largest distance between two clusters, or a lower bound above ``enough``."""
    n = len(tree.root)
    a = tree.root[i]
    b = tree.root[j]
    gap = _widest_gap(tree.corners, a, b)
    farthest_d2 = gap * gap if reduction.power == 2 else gap
    farthest = _rooted(farthest_d2, reduction)
    if farthest > enough:
        return farthest
    d2 = _farthest_corners(tree.corners, a, b, reduction.power)
    waiting = 0
    while True:
        if d2 > farthest_d2 and max(a, b) >= n:
            # Split the younger node. Go on with its farther child, and leave the other for later.
            split = as_unsigned(max(a, b) - n)
            b = min(a, b)
            first_d2 = _farthest_corners(tree.corners, tree.children[split, 0], b, reduction.power)
            second_d2 = _farthest_corners(tree.corners, tree.children[split, 1], b, reduction.power)
            farther = int(second_d2 > first_d2)
            stack.nodes[as_unsigned(waiting), 0] = tree.children[split, as_unsigned(1 - farther)]
            stack.nodes[as_unsigned(waiting), 1] = b
            stack.d2[as_unsigned(waiting)] = min(first_d2, second_d2)
            waiting += 1
            a = tree.children[split, as_unsigned(farther)]
            d2 = max(first_d2, second_d2)
            continue
        if d2 > farthest_d2:
            farthest_d2 = d2
            farthest = _rooted(d2, reduction)
        if waiting == 0 or farthest > enough:
            return farthest
        waiting -= 1
        a = stack.nodes[as_unsigned(waiting), 0]
        b = stack.nodes[as_unsigned(waiting), 1]
        d2 = stack.d2[as_unsigned(waiting)]


@kernel
def _fill_row(
    tree: BoxedDendrogram,
    clusters: HostArray,
    i: int,
    reduction: Reduction,
    stack: Stack,
    matrix: HostArray,
) -> None:
    for j in range(i):
        matrix[i, j] = farthest_distance(tree, clusters[i], clusters[j], reduction, math.inf, stack)
        matrix[j, i] = matrix[i, j]


def farthest_matrix(
    tree: BoxedDendrogram, clusters: HostArray, largest_cluster: int, reduction: Reduction
) -> HostArray:
    """Return the (m, padded m) matrix of costs."""
    m = len(clusters)
    matrix = aligned((m, padded(m)), np.float64)
    matrix[:] = math.inf

    def fill(i: int) -> None:
        _fill_row(tree, clusters, i, reduction, empty_stack(largest_cluster), matrix)

    each(fill, range(m), 200.0 * m * m)
    return matrix
