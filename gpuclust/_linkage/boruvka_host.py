"""Borůvka's rounds as compiled host loops: over given distances, or over one box tree.

Both give the edges that ``spanning.spanning_tree`` does, in the same order.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import Criterion
from gpuclust._core.dendrogram import Merges, by_cost, empty_merges, find
from gpuclust._core.search import SAFETY, PointSet, Shortlist
from gpuclust._jit import jitable, kernel
from gpuclust._native import box_tree
from gpuclust._native.clusters import distance
from gpuclust._native.simd import (
    F64_LANES,
    as_unsigned,
    first_lane,
    load,
    minimum,
    reduce_min,
    select,
    store,
)
from gpuclust._native.threads import in_ranges
from gpuclust._native.tree_search import TreeSearch, descend, new_tree_search, search_tree
from gpuclust._typing import HostArray

_LISTED = 3  # neighbours


class _Forest(NamedTuple):
    """The components of ``n`` rows."""

    first_row: HostArray
    group: HostArray  # each row's component, numbered from 0
    cost: HostArray  # each row's least distance to another component, if that is known...
    neighbor: HostArray  # ...and the lowest row there at that distance
    chosen: HostArray  # for a component, the row whose edge is its cheapest
    parent: HostArray  # for a component: union-find
    edges: Merges  # between first rows


def _forest(first_row: HostArray, group: HostArray) -> _Forest:
    n, count = len(group), int(group.max()) + 1
    scratch = np.empty(count, np.int64), np.empty(count, np.int64)
    return _Forest(
        first_row, group, np.full(n, math.inf), np.arange(n), *scratch, empty_merges(count - 1)
    )


@jitable
def _edge(forest: _Forest, i: int) -> tuple[float, int, int]:
    a, b = forest.first_row[i], forest.first_row[forest.neighbor[i]]
    return forest.cost[i], min(a, b), max(a, b)


@kernel
def _connect(forest: _Forest, count: int) -> int:
    """Add the cheapest edge of each of ``count`` components; return how many there are then."""
    _, group, cost, neighbor, chosen, parent, edges = forest
    for own in range(count):
        chosen[own], parent[own] = -1, own
    for i in range(len(group)):
        if cost[i] < math.inf:
            j = chosen[as_unsigned(group[i])]
            if (
                j < 0
                or cost[i] < cost[j]
                or (cost[i] == cost[j] and _edge(forest, i) < _edge(forest, j))
            ):
                chosen[as_unsigned(group[i])] = i
    step, left = len(edges.cost) + 1 - count, 0
    for own in range(count):
        a, b = find(parent, own), find(parent, group[neighbor[chosen[own]]])
        if a != b:
            parent[max(a, b)] = min(a, b)
            edges.cost[step], edges.left[step], edges.right[step] = _edge(forest, chosen[own])
            step += 1
    for own in range(count):  # A parent comes first, so it has its new number already.
        chosen[own] = left if parent[own] == own else chosen[parent[own]]
        left += parent[own] == own
    for i in range(len(group)):
        group[i] = chosen[as_unsigned(group[i])]
    return left


def _in_order(forest: _Forest) -> Merges:
    edges = forest.edges
    return by_cost(edges, edges.left * (forest.first_row.max() + 1) + edges.right)


@kernel
def _sweep(flat: HostArray, starts: HostArray, forest: _Forest, start: int, stop: int) -> None:
    """Offer each distance in some rows of the upper triangle to both its ends."""
    group, cost, neighbor, n = forest.group, forest.cost, forest.neighbor, len(starts)
    for i in range(start, stop):
        shift, whole = starts[i] - i - 1, n - (n - i - 1) % F64_LANES
        for j in range(i + 1, whole, F64_LANES):
            gaps = select(load(group, (j,)) != group[i], load(flat, (shift + j,)), math.inf)
            closer = gaps < load(cost, (j,))
            if closer:
                store(cost, (j,), minimum(gaps, load(cost, (j,))))
                store(neighbor, (j,), select(~closer, load(neighbor, (j,)), i))
            if gaps < cost[i]:
                cost[i] = reduce_min(gaps)
                neighbor[i] = j + first_lane(gaps <= cost[i])
        for j in range(whole, n):
            gap = flat[shift + j] if group[j] != group[i] else math.inf
            if gap < cost[j]:
                cost[j], neighbor[j] = gap, i
            if gap < cost[i]:
                cost[i], neighbor[i] = gap, j


def single_linkage(flat: HostArray, starts: HostArray, joined: HostArray | None = None) -> Merges:
    """Span rows whose distances to later rows begin at ``starts``, reading those only forwards.

    ``joined`` labels, from 0, the groups that are connected already.
    """
    n = len(starts)
    forest = _forest(np.arange(n), np.arange(n) if joined is None else joined.astype(np.int64))
    count, step = len(forest.parent), 10**8 // n + 1
    while count > 1:
        forest.cost[:] = math.inf
        for start in range(0, n, step):
            _sweep(flat, starts, forest, start, min(start + step, n))
        count = _connect(forest, count)
    return _in_order(forest)


class _Search(NamedTuple):
    points: Clusters
    criterion: Criterion
    tree: box_tree.Tree
    shortlist: Shortlist
    #: For each component, the cost of some edge out of it. Threads race to lower it, which can
    #: cost work but not the result.
    upper_bound: HostArray


@kernel
def _consult(forest: _Forest, search: _Search, state: TreeSearch, start: int, stop: int) -> None:
    """Give rows whose neighbour has joined them the next that they listed, if any is left."""
    group, cost, neighbor, listed = forest.group, forest.cost, forest.neighbor, search.shortlist.ids
    points, power = search.points, search.criterion.power
    for i in range(start, stop):
        if cost[i] < math.inf:
            own = group[i]
            if group[as_unsigned(neighbor[i])] == own:
                cost[i] = math.inf
                for j in listed[i]:
                    if j >= 0 and group[j] != own:
                        neighbor[i], cost[i] = (
                            j,
                            distance(points, i, points, j, power, state.scratch),
                        )
                        break
            search.upper_bound[as_unsigned(own)] = min(
                search.upper_bound[as_unsigned(own)], cost[i]
            )


@kernel
def _reach_out(forest: _Forest, search: _Search, state: TreeSearch, start: int, stop: int) -> None:
    """Search for the rows that have no neighbour, and could hold their component's edge."""
    points, criterion, tree, (_, _, lower_bound), upper_bound = search
    for i in range(start, stop):
        own = forest.group[i]
        limit = upper_bound[as_unsigned(own)]
        if (forest.cost[i] == math.inf) & (lower_bound[i] <= limit):
            descend(tree, points, points, i, criterion, (own, own), limit, state)
            lower_bound[i] = state.costs[0] * SAFETY
            if state.ids[0] >= 0:
                forest.neighbor[i], forest.cost[i] = state.ids[0], state.costs[0]
                upper_bound[own] = min(upper_bound[own], state.costs[0])


def spanned_in_a_tree(side: PointSet, criterion: Criterion) -> Merges:
    """Span a side that is stored in its own order, and whose groups are numbered from 0."""
    (n, d), tree = side.clusters.mean.shape, box_tree.build(side, criterion)
    neighbor, cost, shortlist = search_tree(side, side, criterion, _LISTED, None, tree)
    forest = _forest(side.clusters.first_row, side.groups.copy())._replace(
        cost=cost, neighbor=neighbor
    )
    count = len(forest.parent)

    def task(step: Any, search: _Search, start: int, stop: int) -> None:
        step(forest, search, new_tree_search(d), start, stop)

    while (left := _connect(forest, count)) > 1:
        progress.advance(count - left)
        count, search = (
            left,
            _Search(side.clusters, criterion, tree, shortlist, np.full(left, math.inf)),
        )
        box_tree.regroup(tree, forest.group)
        in_ranges(partial(task, _consult, search), n, 8 * n)
        in_ranges(partial(task, _reach_out, search), n, 15 * d * n)
    return _in_order(forest)
