"""The box tree's search for its commonest job: the few nearest rows, in a few columns.

Rows have no residuals, so a leaf holds all there is to know of them, and gives sixteen exact
distances at once. A query's list is one vector register, and takes a row with no branch.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from gpuclust._core.criteria import DISTANCE, Criterion
from gpuclust._core.search import SAFETY, Neighbors, PointSet
from gpuclust._jit import jitable, kernel
from gpuclust._native.box_tree import Tree, upper
from gpuclust._native.descent import Path, allowed_lanes, is_leaf, new_path, next_unit, push, root
from gpuclust._native.simd import (
    F64_LANES,
    Lanes,
    as_unsigned,
    first_lane,
    fma,
    load,
    maximum,
    minimum,
    select,
    splat,
    store,
)
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

_MOST_COLUMNS = 16
_FEWEST_QUERIES = 1024  # that repay a look at every residual


class RowSearch(NamedTuple):
    """One thread's working memory."""

    ids: HostArray  # (16,) the list, whenever its lanes are wanted one by one
    costs: HostArray  # (16,)
    squares: HostArray  # (d, 16) each column's part in a leaf's distances; row 0 gets the sums
    path: Path


def new_row_search(d: int) -> RowSearch:
    """Return the memory to search in ``d`` dimensions."""
    return RowSearch(
        ids=aligned((F64_LANES,), np.int64),
        costs=aligned((F64_LANES,), np.float64),
        squares=aligned((d, F64_LANES), np.float64),
        path=new_path(),
    )


def suits_row_search(queries: PointSet, targets: PointSet, criterion: Criterion, k: int) -> bool:
    """Say whether ``list_nearest_rows`` can do a search."""
    return (
        (criterion.cost, criterion.power) == (DISTANCE, 2)
        and k <= F64_LANES
        and targets.clusters.mean.shape[1] <= _MOST_COLUMNS
        and len(queries.ids) >= max(_FEWEST_QUERIES, len(targets.clusters.residual) // 64)
        and not queries.clusters.residual.any()
        and not targets.clusters.residual.any()
    )


@intrinsic
def _shifted_up(_: Any, lanes: Any) -> Any:
    """Move each lane up by one. Lane 0 also stays where it is."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        sources = ir.Constant(ir.VectorType(ir.IntType(32), F64_LANES), [0, *range(F64_LANES - 1)])
        return builder.shuffle_vector(values[0], values[0], sources)

    return lanes(lanes), emit


@jitable
def _box_bounds(tree: Tree, node: int, point: HostArray) -> Lanes:
    """Return a lower bound on ``d2`` from a point to each box of a node."""
    top = upper(tree, node)
    total = splat(0.0)
    for axis in range(len(point)):
        below = load(tree.corners, (node, axis, 0)) - point[axis]
        above = point[axis] - load(tree.corners, (top, axis, 0))
        gap = maximum(maximum(below, above), 0.0)
        total = fma(gap, gap, total)
    return total * SAFETY


@jitable
def _leaf_distances(tree: Tree, leaf: int, point: HostArray, squares: HostArray) -> Lanes:
    """Return ``d2`` from a point to each row of a leaf, summed as ``halving_sum`` does."""
    width = len(point)
    if width <= 4:  # The same sum, without a trip through memory.
        even = odd = splat(0.0)
        for axis in range(width):
            gap = load(tree.corners, (leaf, axis, 0)) - point[axis]
            even, odd = odd, even + gap * gap
        return even + odd
    for axis in range(width):
        gap = load(tree.corners, (leaf, axis, 0)) - point[axis]
        store(squares, (axis, 0), gap * gap)
    half = _MOST_COLUMNS // 2
    while half:
        for axis in range(width - half):
            store(squares, (axis, 0), load(squares, (axis, 0)) + load(squares, (axis + half, 0)))
        width = min(width, half)
        half //= 2
    return load(squares, (0, 0))


@jitable
def _earlier_rows(tied: int, ids: HostArray, j: int, first_row: HostArray) -> int:
    """Return which tied lanes of a list stay ahead of row ``j``."""
    earlier = 0
    while tied:
        lane = first_lane(tied)
        tied ^= 1 << lane
        if ids[lane] >= 0 and first_row[ids[lane]] <= first_row[j]:
            earlier |= 1 << lane
    return earlier


@jitable
def _start_at_leaf(tree: Tree, leaf: int, point: HostArray, group: int, path: Path) -> int:
    """Fill in the path to a leaf as if the query had come down it; return its depth.

    On the way down, each level waits for the choice at the one above. Here they all overlap.
    """
    height = 0
    unit = leaf
    while unit != root(tree):
        unit = tree.parent[as_unsigned(unit)] // F64_LANES
        height += 1
    unit = leaf
    for depth in range(height - 1, -1, -1):
        unit, lane = divmod(tree.parent[as_unsigned(unit)], F64_LANES)
        others = allowed_lanes(tree, unit, (group, group)) & ~(1 << lane)
        push(path, depth, unit, others, _box_bounds(tree, unit, point))
    return height


@kernel
def list_nearest_rows(
    tree: Tree,
    first_row: HostArray,
    queries: PointSet,
    are_targets: bool,
    found: Neighbors,
    state: RowSearch,
    start: int,
    stop: int,
) -> None:
    """Fill in ``found`` for some queries. Its lower bounds come in as their upper bounds.

    Queries that ``are_targets``, in the tree's order, start at their own leaves.
    """
    listed, bounds, lower_bound = found.shortlist
    k = listed.shape[1]
    for query in range(start, stop):
        point = queries.clusters.mean[queries.ids[query]]
        group = queries.groups[query]
        limit = lower_bound[query]
        costs = splat(limit)
        ids = splat(-1)
        unit, depth = root(tree), 0
        if are_targets:
            unit = query // F64_LANES
            depth = _start_at_leaf(tree, unit, point, group, state.path)
        while unit >= 0:
            lanes = allowed_lanes(tree, unit, (group, group))
            if is_leaf(tree, unit):
                distances = _leaf_distances(tree, unit, point, state.squares)
                store(state.squares, (0, 0), distances)
                lanes &= distances <= limit
                while lanes:
                    lane = first_lane(lanes)
                    lanes &= lanes - 1  # Clear the lowest bit.
                    cost = state.squares[0, as_unsigned(lane)]
                    j = tree.ids[as_unsigned(unit * F64_LANES + lane)]
                    ahead = costs < cost
                    tied = (costs <= cost) ^ ahead
                    if tied:
                        store(state.ids, (0,), ids)
                        ahead |= _earlier_rows(tied, state.ids, j, first_row)
                    # The lanes ahead stay, the next takes the row, and the others move up.
                    ids = select(ahead, ids, select(2 * ahead + 1, splat(j), _shifted_up(ids)))
                    costs = minimum(costs, maximum(select(~1, _shifted_up(costs), 0.0), cost))
                store(state.costs, (0,), costs)
                limit = state.costs[as_unsigned(k - 1)]
            else:
                depth = push(state.path, depth, unit, lanes, _box_bounds(tree, unit, point))
            unit, depth = next_unit(tree, state.path, depth, limit, False)

        store(state.ids, (0,), ids)
        store(state.costs, (0,), costs)
        for place in range(k):
            listed[query, place] = state.ids[place]
            bounds[query, place] = state.costs[place] * SAFETY
        lower_bound[query] = limit * SAFETY
        found.neighbor[query] = state.ids[0]
        found.cost[query] = state.costs[0] if state.ids[0] >= 0 else math.inf
