"""Rows search their own box tree a leaf at a time, with one query in each lane.

The sixteen rows of a leaf need nearly the same targets, so they share one descent, and a target is
offered to them all with no branch. This stands beside ``tree_search`` for its speed alone, and
serves only rows, with no residuals, under the Euclidean, cityblock and Chebyshev distances.

A pair costs the greatest of its ``d2`` and its two offsets in the tree, which are core distances.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.forest import Candidates, Forest
from gpuclust._core.search import SAFETY
from gpuclust._jit import jitable, kernel
from gpuclust._native.box_tree import OFFSET, Tree, upper
from gpuclust._native.descent import (
    Path,
    allowed_lanes,
    is_leaf,
    new_path,
    next_unit,
    push,
    root,
)
from gpuclust._native.simd import (
    F64_LANES,
    Lanes,
    as_unsigned,
    first_lane,
    load,
    maximum,
    reduce_min,
    select,
    splat,
    store,
)
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

POWERS = (1.0, 2.0, math.inf)
#: A key is a target's first row above its place, so that keys order as ties do.
_PLACE_BITS = 32
_PLACE_MASK = (1 << _PLACE_BITS) - 1
_NO_KEY = 2**63 - 1
_NO_GROUP = -2
#: A search looks this far past its upper bound, so that what it learns lasts for more rounds.
_LOOK_AHEAD = 1.5


class LeafSearch(NamedTuple):
    """One thread's working memory, with a lane for each query."""

    costs: HostArray  # (k, 16) ascending. They start as the limits; a negative one does not search.
    keys: HostArray  # (k, 16) int64
    box: HostArray  # (2, d) around the queries that search
    terms: HostArray  # (d, 16) each column's part in a distance
    path: Path
    power: float


def new_leaf_search(d: int, k: int, power: float) -> LeafSearch:
    """Return the memory to list ``k`` targets in ``d`` columns."""
    return LeafSearch(
        costs=aligned((k, F64_LANES), np.float64),
        keys=aligned((k, F64_LANES), np.int64),
        box=np.empty((2, d)),
        terms=aligned((d, F64_LANES), np.float64),
        path=new_path(),
        power=float(power),
    )


@jitable
def _term(gap: Lanes, power: float) -> Lanes:
    return gap * gap if power == 2 else abs(gap)


@jitable
def _add(a: Lanes, b: Lanes, power: float) -> Lanes:
    return maximum(a, b) if power == math.inf else a + b


@jitable
def _reduce_max(values: Lanes) -> float:
    return float(-reduce_min(0.0 - values))


@jitable
def _box_to_lanes(tree: Tree, unit: int, state: LeafSearch) -> Lanes:
    """Return a lower bound on the cost from any query to each lane of a unit."""
    top, total = upper(tree, unit), splat(0.0)
    for axis in range(state.box.shape[1]):
        below = load(tree.corners, (unit, axis, 0)) - state.box[1, axis]
        above = state.box[0, axis] - load(tree.corners, (top, axis, 0))
        gap = maximum(maximum(below, above), 0.0)
        total = _add(total, _term(gap, state.power), state.power)
    return maximum(total * SAFETY, load(tree.extremes, (unit, OFFSET, 0)))


@jitable
def _queries_to_box(tree: Tree, leaf: int, unit: int, power: float) -> Lanes:
    """Return a lower bound on ``d2`` from each query to all that is in a unit."""
    node = as_unsigned(tree.parent[unit] // F64_LANES)
    lane = as_unsigned(tree.parent[unit] % F64_LANES)
    top, total = as_unsigned(upper(tree, tree.parent[unit] // F64_LANES)), splat(0.0)
    for axis in range(tree.corners.shape[1]):
        queries = load(tree.corners, (leaf, axis, 0))
        below = tree.corners[node, axis, lane] - queries
        above = queries - tree.corners[top, axis, lane]
        total = _add(total, _term(maximum(maximum(below, above), 0.0), power), power)
    return total * SAFETY


@jitable
def _column_term(tree: Tree, leaf: int, unit: int, lane: int, axis: int, power: float) -> Lanes:
    target = tree.corners[as_unsigned(unit), as_unsigned(axis), as_unsigned(lane)]
    return _term(load(tree.corners, (as_unsigned(leaf), as_unsigned(axis), 0)) - target, power)


@jitable
def _quick_sum(tree: Tree, leaf: int, unit: int, lane: int, power: float) -> Lanes:
    """Return ``d2`` from each query to a target. Up to four columns, this is ``halving_sum``."""
    even = odd = splat(0.0)
    for axis in range(tree.corners.shape[1]):
        even, odd = odd, _add(even, _column_term(tree, leaf, unit, lane, axis, power), power)
    return _add(even, odd, power)


@jitable
def _halving_sum(tree: Tree, leaf: int, unit: int, lane: int, state: LeafSearch) -> Lanes:
    """Return the exact ``d2`` from each query to a target, in any number of columns."""
    terms, width, half = state.terms, len(state.terms), 1
    for axis in range(width):
        store(terms, (axis, 0), _column_term(tree, leaf, unit, lane, axis, state.power))
    while 2 * half < width:
        half *= 2
    while half:
        for axis in range(width - half):
            total = _add(load(terms, (axis, 0)), load(terms, (axis + half, 0)), state.power)
            store(terms, (axis, 0), total)
        width = half
        half //= 2
    return load(terms, (0, 0))


@jitable
def _beats(cost: Lanes, key: int, state: LeafSearch, place: int) -> int:
    listed = load(state.costs, (place, 0))
    return int((cost < listed) | ((cost <= listed) & (load(state.keys, (place, 0)) > key)))


@jitable
def _enlist(state: LeafSearch, lanes: int, cost: Lanes, key: int) -> None:
    """Insert a target into the lists of some lanes, from the back."""
    costs, keys = state.costs, state.keys
    place = len(costs) - 1
    lanes &= _beats(cost, key, state, place)
    while place:
        further = lanes & _beats(cost, key, state, place - 1)
        cost_here = select(lanes, cost, load(costs, (place, 0)))
        key_here = select(lanes, splat(key), load(keys, (place, 0)))
        store(costs, (place, 0), select(further, load(costs, (place - 1, 0)), cost_here))
        store(keys, (place, 0), select(further, load(keys, (place - 1, 0)), key_here))
        lanes = further
        place -= 1
        if place > 4 and not lanes:  # On a short list, a branch would cost more than it saves.
            return
    store(costs, (0, 0), select(lanes, cost, load(costs, (0, 0))))
    store(keys, (0, 0), select(lanes, splat(key), load(keys, (0, 0))))


@kernel
def _search_leaf(tree: Tree, first_row: HostArray, leaf: int, state: LeafSearch) -> int:
    """List each query's cheapest targets in other groups; return how many targets were tried."""
    last, d = len(state.costs) - 1, state.box.shape[1]
    limit = load(state.costs, (last, 0))
    searching = limit > -1.0
    for place in range(last + 1):
        store(state.keys, (place, 0), _NO_KEY)
    for axis in range(d):
        queries = load(tree.corners, (leaf, axis, 0))
        state.box[0, axis] = reduce_min(select(searching, queries, math.inf))
        state.box[1, axis] = _reduce_max(select(searching, queries, -math.inf))
    groups = load(tree.groups, (leaf, 0))
    core = load(tree.extremes, (leaf, OFFSET, 0))
    shared_group = tree.groups[leaf, first_lane(searching)]
    if (groups != shared_group) & searching:
        shared_group = _NO_GROUP

    widest, tried = _reduce_max(limit), 0
    unit, depth = root(tree), 0
    while unit >= 0:
        if depth == 0 or _queries_to_box(tree, leaf, unit, state.power) <= limit:
            bound = _box_to_lanes(tree, unit, state)
            lanes = allowed_lanes(tree, unit, (shared_group, shared_group)) & (bound <= widest)
            if is_leaf(tree, unit):
                while lanes:
                    lane = first_lane(lanes)
                    lanes &= lanes - 1  # Clear the lowest bit.
                    tried += 1
                    d2 = _quick_sum(tree, leaf, unit, lane, state.power)
                    takers = groups != tree.groups[as_unsigned(unit), as_unsigned(lane)]
                    if d > 4:
                        if not takers & (d2 * SAFETY <= limit):
                            continue
                        d2 = _halving_sum(tree, leaf, unit, lane, state)
                    target_core = tree.extremes[as_unsigned(unit), OFFSET, as_unsigned(lane)]
                    place = unit * F64_LANES + lane
                    key = first_row[as_unsigned(place)] << _PLACE_BITS | place
                    _enlist(state, takers, maximum(maximum(d2, core), target_core), key)
                    limit = load(state.costs, (last, 0))
                widest = _reduce_max(limit)
            else:
                depth = push(state.path, depth, unit, lanes, bound)
        unit, depth = next_unit(tree, state.path, depth, widest, False)
    return tried


@kernel
def list_nearest(
    tree: Tree,
    first_row: HostArray,
    found: Candidates,
    offset: int,
    state: LeafSearch,
    start: int,
    stop: int,
) -> int:
    """Fill rows ``start`` to ``stop`` of ``found``, whose row 0 is the tree's place ``offset``.

    Both ``start`` and ``offset`` begin a leaf. Return how many targets the leaves tried.
    """
    k, tried = len(state.costs), 0
    for first in range(start, stop, F64_LANES):
        count = min(F64_LANES, stop - first)
        for place in range(k):
            store(state.costs, (place, 0), select((1 << count) - 1, splat(math.inf), -1.0))
        tried += _search_leaf(tree, first_row, (offset + first) // F64_LANES, state)
        for lane in range(count):
            for place in range(k):
                found.ids[first + lane, place] = state.keys[place, lane] & _PLACE_MASK
                found.costs[first + lane, place] = state.costs[place, lane]
    return tried


@kernel
def find_edges(
    tree: Tree, forest: Forest, upper_bound: HostArray, state: LeafSearch, start: int, stop: int
) -> None:
    """Search for the rows that could hold their component's edge. ``start`` begins a leaf.

    Threads race to lower the upper bounds, which can cost work but not the result.
    """
    _, component, first_row, neighbor, cost, lower_bound = forest
    for first in range(start, stop, F64_LANES):
        searching = 0
        store(state.costs, (0, 0), -1.0)
        for lane in range(min(F64_LANES, stop - first)):
            row = as_unsigned(first + lane)
            limit = upper_bound[as_unsigned(component[row])]
            searches = (lower_bound[row] <= limit) & (lower_bound[row] <= cost[row])
            state.costs[0, lane] = min(limit * _LOOK_AHEAD, cost[row]) if searches else -1.0
            searching |= searches << lane
        if searching:
            _search_leaf(tree, first_row, first // F64_LANES, state)
        while searching:
            lane = first_lane(searching)
            searching &= searching - 1
            row = as_unsigned(first + lane)
            best, key = state.costs[0, lane], state.keys[0, lane]
            # The edge is the row's cheapest while it lasts, and the next may cost just as little.
            lower_bound[row] = best
            if key != _NO_KEY:
                neighbor[row] = key & _PLACE_MASK
                cost[row] = best
                own = as_unsigned(component[row])
                upper_bound[own] = min(upper_bound[own], best)
