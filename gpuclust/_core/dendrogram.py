"""Algorithms record merges; this turns them into SciPy's linkage matrix, and cuts it."""

from typing import NamedTuple

import numpy as np

from gpuclust._jit import jitable, kernel
from gpuclust._typing import HostArray


class Merges(NamedTuple):
    """Merges of the clusters that hold rows ``left`` and ``right``."""

    left: HostArray  # int64; an agglomeration names a cluster by its lowest row, and keeps this one
    right: HostArray
    cost: HostArray

    def renamed(self, rows: HostArray) -> "Merges":
        """Return the merges with ``rows[i]`` in place of each ``i``."""
        return Merges(rows[self.left], rows[self.right], self.cost)

    def at(self, places: HostArray | slice) -> "Merges":
        """Return some of the merges."""
        return Merges(self.left[places], self.right[places], self.cost[places])


def empty_merges(count: int = 0) -> Merges:
    """Return room for merges."""
    return Merges(np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count))


def concatenate_merges(parts: list[Merges]) -> Merges:
    """Return the merges of each part in turn."""
    if len(parts) == 1:
        return parts[0]
    return Merges(*map(np.concatenate, zip(empty_merges(), *parts, strict=True)))


@kernel
def _lift(merges: Merges, latest: HostArray, first_row: HostArray) -> None:
    """Raise each (cost, first row) to its children's, where rounding or a tie put it below."""
    left, right, cost = merges
    for step in range(len(cost)):
        first_row[step] = left[step]
        for child in (latest[left[step]], latest[right[step]]):
            if child >= 0 and (cost[child], first_row[child]) > (cost[step], first_row[step]):
                cost[step], first_row[step] = cost[child], first_row[child]
        latest[left[step]] = step


def by_cost(merges: Merges, first_row: HostArray) -> Merges:
    """Sort merges by cost, then by first row, then as they stand."""
    order = np.argsort(merges.cost)
    costs = merges.cost.take(order)
    equal = costs[1:] == costs[:-1]
    if equal.any():
        tied = np.flatnonzero(np.append(equal, False) | np.append(False, equal))
        steps = order[tied]
        order[tied] = steps[np.lexsort((steps, first_row[steps], costs[tied]))]
    return Merges(merges.left.take(order), merges.right.take(order), costs)


def in_greedy_order(merges: Merges, n: int) -> Merges:
    """Put the merges of a reducible criterion, found in any valid order, cheapest first."""
    first_row = np.empty(len(merges.cost), np.int64)
    _lift(merges, np.full(n, -1), first_row)
    return by_cost(merges, first_row)


@jitable
def find(parent: HostArray, node: int) -> int:
    """Return the root above a node, halving the path to it."""
    root = int(parent[parent[node]])  # This is nearly always it, so the branch is predictable.
    while parent[root] != root:
        parent[root] = parent[parent[root]]
        root = int(parent[root])
    parent[node] = root
    return root


@kernel
def _name(merges: Merges, parent: HostArray, roots: HostArray, matrix: HostArray) -> None:
    """Fill in the matrix. ``roots`` holds each set's name and size, side by side for the cache."""
    n = len(parent)
    for row in range(n):
        parent[row] = row
        roots[row, 0] = row
        roots[row, 1] = 1
    for step in range(len(matrix)):
        a, b = find(parent, merges.left[step]), find(parent, merges.right[step])
        name_a, size_a = roots[a, 0], roots[a, 1]
        name_b, size_b = roots[b, 0], roots[b, 1]
        matrix[step, 0], matrix[step, 1] = min(name_a, name_b), max(name_a, name_b)
        matrix[step, 2], matrix[step, 3] = merges.cost[step], size_a + size_b
        larger = b if size_a < size_b else a
        parent[a] = parent[b] = larger
        roots[larger, 0] = n + step
        roots[larger, 1] = size_a + size_b


def linkage_matrix(merges: Merges, n: int) -> HostArray:
    """Return SciPy's matrix for merges in their final order, with the costs as heights."""
    matrix = np.empty((len(merges.cost), 4))
    _name(merges, np.empty(n, np.uint32), np.empty((n, 2), np.uint32), matrix)
    return matrix


@kernel
def _label(matrix: HostArray, done: HostArray, labels: HostArray) -> None:
    n, count = len(matrix) + 1, 0
    for step in range(len(matrix) - 1, -1, -1):
        if done[step]:
            if labels[n + step] < 0:
                labels[n + step], count = count, count + 1
            labels[int(matrix[step, 0])] = labels[int(matrix[step, 1])] = labels[n + step]
    for row in range(n):
        if labels[row] < 0:
            labels[row], count = count, count + 1


@kernel
def _raise_to_children(matrix: HostArray, heights: HostArray) -> None:
    n = len(matrix) + 1
    for step in range(len(matrix)):
        for side in range(2):
            if matrix[step, side] >= n:
                heights[step] = max(heights[step], heights[int(matrix[step, side]) - n])


def subtree_heights(matrix: HostArray) -> HostArray:
    """Return the greatest height at or under each merge."""
    heights = matrix[:, 2].copy()
    _raise_to_children(matrix, heights)
    return heights


def flat_labels(matrix: HostArray, done: HostArray) -> HostArray:
    """Label the rows after the ``done`` merges.

    Clusters are numbered from the last formed to the first, and then come the single rows. So
    the numbers do not depend on the order of the rows.
    """
    labels = np.full(2 * len(matrix) + 1, -1)
    _label(matrix, done, labels)
    return labels[: len(matrix) + 1].copy()


def cut_to(matrix: HostArray, n_clusters: int) -> HostArray:
    """Label the rows when exactly ``n_clusters`` remain."""
    return flat_labels(matrix, np.arange(len(matrix)) <= len(matrix) - n_clusters)
