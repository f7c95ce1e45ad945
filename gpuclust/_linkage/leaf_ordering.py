"""Optimal leaf ordering: flip subtrees so that the path through the leaves is shortest.

This is the dynamic programme of Bar-Joseph, Gifford and Jaakkola, "Fast optimal leaf ordering for
hierarchical clustering". ``paths[u, w]`` is the shortest path from leaf ``u`` to leaf ``w`` through
all the leaves under their lowest common ancestor. Leaves are numbered as the tree first stands, so
a subtree is a range of them, and a merge is two min-plus products of blocks of matrices.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuclust._jit import jitable, kernel
from gpuclust._native.pairwise import padded
from gpuclust._native.simd import F64_LANES, as_unsigned, load, minimum, select, store
from gpuclust._native.threads import aligned, each
from gpuclust._typing import HostArray

_BAND = 64  # rows in a task
_DEPTH = 128  # rows of the right operand that stay in cache while a band goes by


class _Layout(NamedTuple):
    """Where each of the ``2n - 1`` nodes has its leaves. Nodes are numbered as by SciPy."""

    children: HostArray  # (n - 1, 2)
    start: HostArray
    middle: HostArray  # where the second child starts; for a leaf, its stop
    stop: HostArray


def ordering_bytes(n: int) -> int:
    """Return the memory that ordering ``n`` leaves takes."""
    return 16 * n * padded(n)


def optimally_ordered(tree: HostArray, matrix_of: Callable[[HostArray], HostArray]) -> HostArray:
    """Return a linkage matrix with the children of some merges swapped.

    ``matrix_of(rows)`` gives the (n, padded n) distances between the rows, in that order.
    """
    n = len(tree) + 1
    layout = _Layout(tree[:, :2].astype(np.int64), *np.zeros((3, 2 * n - 1), np.int64))
    _lay_out(layout)
    distances = matrix_of(np.argsort(layout.start[:n]))
    paths = aligned(distances.shape, np.float64)
    paths[:] = math.inf
    np.fill_diagonal(paths, 0.0)

    def extend(node: int, top: int) -> None:
        crossings = aligned((_BAND, paths.shape[1]), np.float64)
        _extend_paths(layout, node, top, distances, paths, crossings)

    for node in range(n, 2 * n - 1):
        start, middle, stop = (int(edge[node]) for edge in layout[1:])
        work = (middle - start) * (stop - middle) * (stop - start) / 50
        each(partial(extend, node), range(start, middle, _BAND), work)

    flipped = np.zeros(n - 1, bool)
    _trace_back(layout, distances, paths, np.empty((2 * n - 1, 2), np.int64), flipped)
    ordered = tree.copy()
    ordered[flipped, :2] = tree[flipped, 1::-1]
    return ordered


def reordered_matrix(condensed: HostArray, rows: HostArray) -> HostArray:
    """Return condensed distances as an (n, padded n) matrix between ``rows``, a permutation."""
    n = len(rows)
    matrix = aligned((n, padded(n)), np.float64)
    matrix[:, n:] = math.inf
    each(lambda top: _unpack(condensed, rows, matrix, top), range(0, n, _BAND), 5 * matrix.size)
    return matrix


@kernel
def _unpack(condensed: HostArray, rows: HostArray, matrix: HostArray, top: int) -> None:
    n = len(rows)
    for i in range(top, min(top + _BAND, n)):
        for j in range(n):
            low = min(rows[i], rows[j])
            high = max(rows[i], rows[j])
            position = low * (2 * n - low - 1) // 2 + high - low - 1
            matrix[i, j] = 0.0 if i == j else condensed[position]


@kernel
def _lay_out(layout: _Layout) -> None:
    """Fill in the ranges, which are zero."""
    children, start, middle, stop = layout
    n = len(children) + 1
    size = stop  # Each size is read for the last time before its stop replaces it.
    for node in range(2 * n - 1):
        size[node] = 1 if node < n else size[children[node - n, 0]] + size[children[node - n, 1]]
    for node in range(2 * n - 2, -1, -1):
        stop[node] = start[node] + size[node]
        middle[node] = stop[node]
        if node >= n:
            middle[node] = start[node] + size[children[node - n, 0]]
            start[children[node - n, 0]] = start[node]
            start[children[node - n, 1]] = middle[node]


@jitable
def _other_ends(layout: _Layout, node: int, leaf: int) -> tuple[int, int]:
    """Return the range of leaves at which a path through a node, from one of them, can end."""
    if leaf < layout.middle[node] < layout.stop[node]:
        return layout.middle[node], layout.stop[node]
    return layout.start[node], layout.middle[node]


@kernel
def _min_plus(
    left: HostArray,
    right: HostArray,
    out: HostArray,
    inner: tuple[int, int],
    columns: tuple[int, int],
) -> None:
    """Lower ``out[i, j]`` to ``left[i, k] + right[k, j]``, over ranges of ``k`` and ``j``."""
    last = len(out) - 1
    for first_k in range(inner[0], inner[1], _DEPTH):
        for j in range(columns[0] // F64_LANES * F64_LANES, columns[1], F64_LANES):
            # A bit for each lane that is within the columns.
            lanes = (1 << min(columns[1] - j, F64_LANES)) - (1 << max(columns[0] - j, 0))
            for a in range(0, len(out), 4):  # Four rows share each load. The last may repeat.
                b = min(a + 1, last)
                c = min(a + 2, last)
                d = min(a + 3, last)
                best_a = load(out, (a, j))
                best_b = load(out, (b, j))
                best_c = load(out, (c, j))
                best_d = load(out, (d, j))
                for k in range(first_k, min(first_k + _DEPTH, inner[1])):
                    step = load(right, (k, j))
                    best_a = minimum(step + left[as_unsigned(a), as_unsigned(k)], best_a)
                    best_b = minimum(step + left[as_unsigned(b), as_unsigned(k)], best_b)
                    best_c = minimum(step + left[as_unsigned(c), as_unsigned(k)], best_c)
                    best_d = minimum(step + left[as_unsigned(d), as_unsigned(k)], best_d)
                store(out, (a, j), select(lanes, best_a, load(out, (a, j))))
                store(out, (b, j), select(lanes, best_b, load(out, (b, j))))
                store(out, (c, j), select(lanes, best_c, load(out, (c, j))))
                store(out, (d, j), select(lanes, best_d, load(out, (d, j))))


@kernel
def _extend_paths(
    layout: _Layout,
    node: int,
    top: int,
    distances: HostArray,
    paths: HostArray,
    crossings: HostArray,
) -> None:
    """Find the paths between a band of the first child's leaves and all those of the second.

    ``crossings`` is scratch: the shortest paths through the first child, and one step beyond.
    """
    n = len(paths)
    first = layout.children[node - n, 0]
    second = layout.children[node - n, 1]
    middle = layout.middle[node]
    stop = layout.stop[node]
    bottom = min(top + _BAND, middle)
    for row in range(bottom - top):
        for leaf in range(middle, stop):
            crossings[as_unsigned(row), as_unsigned(leaf)] = math.inf

    split = min(max(layout.middle[first], top), bottom)
    for low, high in ((top, split), (split, bottom)):
        if low < high:
            ends = _other_ends(layout, first, low)
            out = crossings[low - top : high - top]
            _min_plus(paths[low:high], distances, out, ends, (middle, stop))
    split = layout.middle[second]
    for low, high in ((middle, split), (split, stop)):
        if low < high:
            ends = _other_ends(layout, second, low)
            _min_plus(crossings[: bottom - top], paths, paths[top:bottom], ends, (low, high))

    for leaf in range(middle, stop):
        for row in range(top, bottom):
            paths[as_unsigned(leaf), as_unsigned(row)] = paths[as_unsigned(row), as_unsigned(leaf)]


@kernel
def _trace_back(
    layout: _Layout, distances: HostArray, paths: HostArray, ends: HostArray, flipped: HostArray
) -> None:
    """Mark the merges that the shortest path enters by their second child.

    ``ends`` is (2n - 1, 2) scratch: the leaves by which the path enters and leaves each node.
    """
    n = len(paths)
    root = 2 * n - 2
    ends[root, 0] = 0
    ends[root, 1] = n - 1
    for u in range(layout.middle[root]):
        for w in range(layout.middle[root], n):
            if paths[u, w] < paths[ends[root, 0], ends[root, 1]]:
                ends[root, 0] = u
                ends[root, 1] = w

    for node in range(root, n - 1, -1):
        u = ends[node, 0]
        w = ends[node, 1]
        flipped[node - n] = u > w
        entered = layout.children[node - n, 1 if u > w else 0]
        exited = layout.children[node - n, 0 if u > w else 1]
        first_m, stop_m = _other_ends(layout, entered, u)
        first_k, stop_k = _other_ends(layout, exited, w)
        ends[entered, 0] = u
        ends[entered, 1] = first_m
        ends[exited, 0] = first_k
        ends[exited, 1] = w
        shortest = math.inf
        for m in range(first_m, stop_m):
            for k in range(first_k, stop_k):
                length = paths[u, m] + distances[m, k] + paths[w, k]
                if length < shortest:
                    shortest = length
                    ends[entered, 1] = m
                    ends[exited, 0] = k
