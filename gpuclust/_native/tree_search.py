"""The float64 search: each query descends the box tree, nearest box first.

It is exact in one pass, for any criterion and any data. It is the fast way where boxes prune
well, and it settles the queries that float32 tiles leave open.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._core.clusters import Clusters, raised
from gpuclust._core.criteria import DISTANCE, Criterion, finish, pair_cost, terms
from gpuclust._core.search import SAFETY, Neighbors, PointSet, Shortlist
from gpuclust._jit import jitable, kernel
from gpuclust._native.box_tree import INVERSE_WEIGHT, OFFSET, WEIGHT, Tree, build, upper
from gpuclust._native.clusters import column_cost, exact_cost
from gpuclust._native.descent import (
    Path,
    allowed_lanes,
    is_leaf,
    lowest_lane,
    new_path,
    next_unit,
    push,
    root,
)
from gpuclust._native.row_search import list_nearest_rows, new_row_search, suits_row_search
from gpuclust._native.shortlists import enlist
from gpuclust._native.simd import F64_LANES, Lanes, fma, load, maximum, splat, sqrt
from gpuclust._native.threads import in_ranges
from gpuclust._typing import HostArray

# The tree holds means without residuals, so a query is widened by the most that they can be.
_RESIDUAL = 2.0**-49


class TreeSearch(NamedTuple):
    """One thread's working memory, and the result of its last walk."""

    ids: HostArray  # (k,) the cheapest targets, by cost and then first row, or -1
    costs: HostArray  # (k,)
    span: HostArray  # (2, d) the widened query
    scratch: HostArray  # (d,)
    path: Path


def new_tree_search(d: int, k: int = 1) -> TreeSearch:
    """Return the memory to list ``k`` targets in ``d`` dimensions."""
    return TreeSearch(np.empty(k, np.int64), np.empty(k), np.empty((2, d)), np.empty(d), new_path())


@jitable
def _gap(tree: Tree, low: int, high: int, k: int, span: HostArray) -> Lanes:
    below = load(tree.corners, (low, k, 0)) - span[1, k]
    return maximum(maximum(below, span[0, k] - load(tree.corners, (high, k, 0))), 0.0)


@jitable
def reach(tree: Tree, unit: int, span: HostArray, power: float) -> Lanes:
    """Return a lower bound on ``d2`` from a widened query to each lane of a unit."""
    top, total = upper(tree, unit), splat(0.0)
    if power == 2:
        for k in range(span.shape[1]):
            gap = _gap(tree, unit, top, k, span)
            total = fma(gap, gap, total)
    else:
        for k in range(span.shape[1]):
            gap = _gap(tree, unit, top, k, span)
            if power == math.inf:
                total = maximum(total, gap)
            else:
                total = total + (gap if power == 1 else raised(gap, power, sqrt))
    return total * SAFETY


@jitable
def widen(point: HostArray, span: HostArray) -> None:
    """Store the box around a mean that its residual, and a target's, cannot leave."""
    for k in range(len(point)):
        slack = _RESIDUAL * abs(point[k])
        span[0, k], span[1, k] = point[k] - slack, point[k] + slack


@jitable
def descend(
    tree: Tree,
    targets: Clusters,
    queries: Clusters,
    i: int,
    criterion: Criterion,
    barred: tuple[int, int],
    upper_bound: float,
    state: TreeSearch,
) -> None:
    """List in ``state`` the cheapest targets of query ``i`` that cost at most ``upper_bound``.

    Targets whose group lies in the closed range ``barred`` are passed over.
    """
    ids, costs, span, scratch, path = state
    for place in range(len(ids)):
        ids[place] = -1
        costs[place] = upper_bound
    widen(queries.mean[i], span)
    weight = queries.weight[i]
    offset, inverse_weight = terms(criterion.cost, weight, queries.sse[i])
    limit = upper_bound
    unit, depth = root(tree), 0
    while unit >= 0:
        bound = reach(tree, unit, span, criterion.power)
        if criterion.cost != DISTANCE:
            offsets = load(tree.extremes, (unit, OFFSET, 0))
            inverse_weights = load(tree.extremes, (unit, INVERSE_WEIGHT, 0))
            bound = pair_cost(bound, offset, inverse_weight, offsets, inverse_weights)
            bound = finish(criterion.cost, bound, weight + load(tree.extremes, (unit, WEIGHT, 0)))
        lanes = allowed_lanes(tree, unit, barred) & (bound <= limit)
        if is_leaf(tree, unit):
            while lanes:
                lane = lowest_lane(lanes, bound)
                j = tree.ids[unit * F64_LANES + lane]
                cost = exact_cost(queries, i, targets, j, criterion, scratch)
                enlist(ids, costs, j, cost, targets.first_row)
                limit = costs[len(ids) - 1]
                lanes = (lanes ^ (1 << lane)) & (bound <= limit)
        else:
            depth = push(path, depth, unit, lanes, bound)
        unit, depth = next_unit(tree, path, depth, limit, False)


@kernel
def _walk(
    tree: Tree,
    targets: Clusters,
    queries: PointSet,
    criterion: Criterion,
    found: Neighbors,
    state: TreeSearch,
    start: int,
    stop: int,
) -> None:
    ids, bounds, lower_bound = found.shortlist
    for row in range(start, stop):
        i, group = queries.ids[row], queries.groups[row]
        descend(
            tree, targets, queries.clusters, i, criterion, (group, group), lower_bound[row], state
        )
        for place in range(ids.shape[1]):
            ids[row, place], bounds[row, place] = state.ids[place], state.costs[place] * SAFETY
        lower_bound[row] = bounds[row, ids.shape[1] - 1]
        found.neighbor[row] = state.ids[0]
        found.cost[row] = state.costs[0] if state.ids[0] >= 0 else math.inf


def search_tree(
    queries: PointSet,
    targets: PointSet,
    criterion: Criterion,
    k: int,
    upper_bound: HostArray | None,
    tree: Tree | None = None,
) -> Neighbors:
    """Return each query's ``k`` cheapest targets, exactly. ``tree`` is over the targets."""
    tree = tree or build(targets, criterion)
    q, d = len(queries.ids), targets.clusters.mean.shape[1]
    lower_bound = np.full(q, math.inf) if upper_bound is None else upper_bound.copy()
    shortlist = Shortlist(np.empty((q, k), np.int64), np.empty((q, k)), lower_bound)
    found = Neighbors(np.empty(q, np.int64), np.empty(q), shortlist)
    # The worst case grows with the dimension until it is a scan of every target.
    visited = min(len(targets.ids), 64 << min(d // 2, 20))
    work = q * (200 + visited * d * column_cost(criterion.power) / 8)
    clusters = targets.clusters
    are_targets = queries.ids is targets.ids

    def search_rows(start: int, stop: int) -> None:
        state = new_row_search(d)
        list_nearest_rows(tree, clusters.first_row, queries, are_targets, found, state, start, stop)
        progress.searched(stop - start)

    def search_clusters(start: int, stop: int) -> None:
        _walk(tree, clusters, queries, criterion, found, new_tree_search(d, k), start, stop)

    plain = suits_row_search(queries, targets, criterion, k)
    in_ranges(search_rows if plain else search_clusters, q, work)
    return found
