"""The float64 search: each query descends the box tree, nearest box first.

It is exact in one pass, for any criterion and any data. It is the fast way where boxes prune
well, and it settles the queries that float32 tiles leave open.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.contract import SAFETY, Found, Shortlist, Side
from gpuclust._backends.cpu.boxes import BASE, EASE, WEIGHT, Tree, build, upper
from gpuclust._backends.cpu.exact import beats, column_cost, exact_cost
from gpuclust._backends.cpu.lanes import (
    NARROW,
    Lanes,
    first_lane,
    fma,
    keep,
    larger,
    least,
    load,
    root,
    splat,
    store,
)
from gpuclust._backends.cpu.threads import in_ranges
from gpuclust._jit import jitable, kernel
from gpuclust._model.clusters import Clusters, raised
from gpuclust._model.criteria import Criterion, finish, pair_cost, terms
from gpuclust._typing import HostArray

# The tree holds means without residuals, so a query is widened by the most that they can be.
_RESIDUAL = 2.0**-49
_DEEPEST = 16


class Walker(NamedTuple):
    """One thread's working memory, and the result of its last walk."""

    ids: HostArray  # (k,) the cheapest targets, by cost and then rank, or -1
    costs: HostArray  # (k,)
    span: HostArray  # (2, d) the widened query
    scratch: HostArray  # (d,)
    bounds: HostArray  # (depth, 16) the lanes of each unit on the path
    path: HostArray  # (2, depth) those units, and their lanes still to visit


def walker(d: int, k: int = 1) -> Walker:
    """Return the memory to list ``k`` targets in ``d`` dimensions."""
    path = np.empty((2, _DEEPEST), np.int64)
    bounds = np.empty((_DEEPEST, NARROW))
    return Walker(np.empty(k, np.int64), np.empty(k), np.empty((2, d)), np.empty(d), bounds, path)


@jitable
def _gap(tree: Tree, low: int, high: int, k: int, span: HostArray) -> Lanes:
    below = load(tree.corners, (low, k, 0)) - span[1, k]
    return larger(larger(below, span[0, k] - load(tree.corners, (high, k, 0))), 0.0)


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
                total = larger(total, gap)
            else:
                total = total + (gap if power == 1 else raised(gap, power, root))
    return total * SAFETY


@jitable
def widen(point: HostArray, span: HostArray) -> None:
    """Store the box around a mean that its residual, and a target's, cannot leave."""
    for k in range(len(point)):
        slack = _RESIDUAL * abs(point[k])
        span[0, k], span[1, k] = point[k] - slack, point[k] + slack


@jitable
def _enlist(ids: HostArray, costs: HostArray, j: int, cost: float, rank: HostArray) -> None:
    place = len(ids)
    while place and beats(cost, j, costs[place - 1], ids[place - 1], rank):
        place -= 1
        if place + 1 < len(ids):
            ids[place + 1], costs[place + 1] = ids[place], costs[place]
    if place < len(ids):
        ids[place], costs[place] = j, cost


@jitable
def descend(
    tree: Tree,
    targets: Clusters,
    queries: Clusters,
    i: int,
    criterion: Criterion,
    barred: tuple[int, int],
    ceiling: float,
    state: Walker,
) -> None:
    """List in ``state`` the cheapest targets of query ``i`` that cost at most ``ceiling``.

    Targets whose group lies in the closed range ``barred`` are passed over.
    """
    ids, costs, span, scratch, bounds, path = state
    for place in range(len(ids)):
        ids[place], costs[place] = -1, ceiling
    widen(queries.mean[i], span)
    weight = queries.weight[i]
    base, ease = terms(criterion.cost, weight, queries.sse[i])
    leaves, unit, depth, limit = len(tree.ids) // NARROW, len(tree.parent) - 1, 0, ceiling
    while True:
        bases, eases = load(tree.extremes, (unit, BASE, 0)), load(tree.extremes, (unit, EASE, 0))
        bound = pair_cost(reach(tree, unit, span, criterion.power), base, ease, bases, eases)
        bound = finish(criterion.cost, bound, weight + load(tree.extremes, (unit, WEIGHT, 0)))
        groups = load(tree.groups, (unit, 0))
        lanes = ((groups < barred[0]) | (groups > barred[1])) & (bases < math.inf)
        while True:
            lanes &= bound <= limit
            if lanes:
                lane = first_lane(lanes & (bound <= least(keep(lanes, bound, math.inf))))
                lanes ^= 1 << lane
                if unit >= leaves:
                    break
                j = tree.ids[unit * NARROW + lane]
                cost = exact_cost(queries, i, targets, j, criterion, scratch)
                _enlist(ids, costs, j, cost, targets.rank)
                limit = costs[len(ids) - 1]
            elif depth:
                depth -= 1
                unit, lanes, bound = path[0, depth], path[1, depth], load(bounds, (depth, 0))
            else:
                return
        path[0, depth], path[1, depth] = unit, lanes
        store(bounds, (depth, 0), bound)
        unit, depth = tree.first_child[unit] + lane, depth + 1


@kernel
def _walk(
    tree: Tree,
    targets: Clusters,
    queries: Side,
    criterion: Criterion,
    found: Found,
    state: Walker,
    start: int,
    stop: int,
) -> None:
    ids, bounds, floor = found.shortlist
    for row in range(start, stop):
        i, group = queries.ids[row], queries.groups[row]
        descend(tree, targets, queries.clusters, i, criterion, (group, group), floor[row], state)
        for place in range(ids.shape[1]):
            ids[row, place], bounds[row, place] = state.ids[place], state.costs[place] * SAFETY
        floor[row] = bounds[row, ids.shape[1] - 1]
        found.partner[row] = state.ids[0]
        found.cost[row] = state.costs[0] if state.ids[0] >= 0 else math.inf


def walk(
    queries: Side,
    targets: Side,
    criterion: Criterion,
    k: int,
    ceiling: HostArray | None,
    tree: Tree | None = None,
) -> Found:
    """Return each query's ``k`` cheapest targets, exactly. ``tree`` is over the targets."""
    tree = tree or build(targets, criterion)
    q, d = len(queries.ids), targets.clusters.mean.shape[1]
    floor = np.full(q, math.inf) if ceiling is None else ceiling.copy()
    shortlist = Shortlist(np.empty((q, k), np.int64), np.empty((q, k)), floor)
    found = Found(np.empty(q, np.int64), np.empty(q), shortlist)
    # The worst case grows with the dimension until it is a scan of every target.
    visited = min(len(targets.ids), 64 << min(d // 2, 20))
    in_ranges(
        lambda *span: _walk(tree, targets.clusters, queries, criterion, found, walker(d, k), *span),
        q,
        q * (200 + visited * d * column_cost(criterion.power) / 8),
    )
    return found
