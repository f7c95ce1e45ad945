"""Linkage from distances that are given, on the host."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._algorithms.greedy.matrix import CENTRES, COSTS, merge_in_matrix
from gpuclust._backends.cpu.lanes import NARROW, first_lane, keep, least, load, smaller, store
from gpuclust._backends.cpu.pairwise import expanded, padded
from gpuclust._backends.memory import require
from gpuclust._jit import jitable, kernel
from gpuclust._model.clusters import of_rows
from gpuclust._model.dendrogram import Merges, by_cost, empty_merges, find
from gpuclust._model.linkages import Linkage
from gpuclust._typing import HostArray


def row_starts(n: int) -> HostArray:
    """Return where row ``i``'s distances to the later rows begin in a condensed matrix."""
    i = np.arange(n)
    return i * (2 * n - i - 1) // 2


class _Forest(NamedTuple):
    """The state of Borůvka's algorithm over ``n`` rows."""

    group: HostArray  # each row's component, named by its root
    cost: HostArray  # each row's least distance to another component...
    partner: HostArray  # ...and the lowest row there at that distance
    chosen: HostArray  # for a root, the row whose edge is its component's cheapest
    parent: HostArray  # union-find
    edges: Merges


@kernel
def _sweep(flat: HostArray, starts: HostArray, forest: _Forest, start: int, stop: int) -> None:
    """Offer each distance in some rows of the upper triangle to both its ends."""
    group, cost, partner, n = forest.group, forest.cost, forest.partner, len(starts)
    for i in range(start, stop):
        shift, whole = starts[i] - i - 1, n - (n - i - 1) % NARROW
        for j in range(i + 1, whole, NARROW):
            gaps = keep(load(group, (j,)) != group[i], load(flat, (shift + j,)), math.inf)
            closer = gaps < load(cost, (j,))
            if closer:
                store(cost, (j,), smaller(gaps, load(cost, (j,))))
                store(partner, (j,), keep(~closer, load(partner, (j,)), i))
            if gaps < cost[i]:
                cost[i] = least(gaps)
                partner[i] = j + first_lane(gaps <= cost[i])
        for j in range(whole, n):
            gap = flat[shift + j] if group[j] != group[i] else math.inf
            if gap < cost[j]:
                cost[j], partner[j] = gap, i
            if gap < cost[i]:
                cost[i], partner[i] = gap, j


@jitable
def _edge(forest: _Forest, i: int) -> tuple[float, int, int]:
    return forest.cost[i], min(i, forest.partner[i]), max(i, forest.partner[i])


@kernel
def _connect(forest: _Forest, count: int) -> int:
    """Add each component's cheapest edge to the ``count`` so far; return the new count."""
    group, chosen, parent, edges = forest.group, forest.chosen, forest.parent, forest.edges
    for i in range(len(group)):
        if chosen[group[i]] < 0 or _edge(forest, i) < _edge(forest, chosen[group[i]]):
            chosen[group[i]] = i
    for i in chosen:
        if i >= 0 and find(parent, i) != find(parent, forest.partner[i]):
            parent[find(parent, i)] = find(parent, forest.partner[i])
            edges.cost[count], edges.left[count], edges.right[count] = _edge(forest, i)
            count += 1
    for i in range(len(group)):
        group[i], chosen[i], forest.cost[i] = find(parent, i), -1, math.inf
    return count


def single_linkage(flat: HostArray, starts: HostArray, joined: HostArray | None = None) -> Merges:
    """Return the edges that ``spanning_tree`` would, reading the distances only forwards."""
    n, group = len(starts), np.arange(len(starts))
    if joined is not None:
        group = np.unique(joined, return_index=True)[1][joined]
    edges = empty_merges(n - 1 if joined is None else joined.max())
    forest = _Forest(group, np.full(n, math.inf), group.copy(), np.full(n, -1), group.copy(), edges)
    count, step = 0, 10**8 // n + 1
    while count < len(edges.cost):
        for start in range(0, n, step):
            _sweep(flat, starts, forest, start, min(start + step, n))
        count = _connect(forest, count)
    return by_cost(edges, edges.left * n + edges.right)


def merge_condensed(
    distances: HostArray,
    weight: HostArray,
    method: Linkage,
    budget: int | None,
    given: Merges | None = None,
) -> Merges:
    """Return the merges, after those ``given``, in their final order and with their heights."""
    n = len(weight)
    if method.name == "single":
        return single_linkage(distances, row_starts(n))
    require(8 * n * padded(n), budget, f"The {method.name} linkage of {n:,} rows by distances")
    matrix = expanded(distances, n, square=method.on_means)
    clusters = of_rows(np.empty((n, 0)), weight.copy())
    entries = CENTRES if method.on_means else COSTS
    merges = merge_in_matrix(entries, method.criterion, clusters, matrix, given=given)
    return method.finished(merges, n)
