"""The order in which a query visits the box tree: depth first, and nearest box first.

A search bounds the lanes of the unit that it is at. It deals with a leaf itself, and hands a node
to ``push``. Then ``next_unit`` says where to go::

    unit, depth = root(tree), 0
    while unit >= 0:
        ...
        unit, depth = next_unit(tree, path, depth, limit, False)
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._jit import jitable
from gpuclust._native.box_tree import OFFSET, WEIGHT, Tree
from gpuclust._native.simd import (
    F64_LANES,
    Lanes,
    as_unsigned,
    first_lane,
    load,
    reduce_min,
    select,
    store,
)
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray

_DEEPEST = 16


class Path(NamedTuple):
    """The nodes from the root down to where a query is."""

    units: HostArray  # (depth,)
    lanes: HostArray  # (depth,) a bit for each lane still to visit
    bounds: HostArray  # (depth, 16) a lower bound on the cost of all that is under each lane


def new_path() -> Path:
    """Return room for the path through any tree."""
    return Path(
        units=np.empty(_DEEPEST, np.int64),
        lanes=np.empty(_DEEPEST, np.int64),
        bounds=aligned((_DEEPEST, F64_LANES), np.float64),
    )


@jitable
def root(tree: Tree) -> int:
    """Return the unit at which a descent starts."""
    return len(tree.parent) - 1


@jitable
def is_leaf(tree: Tree, unit: int) -> bool:
    """Say whether a unit's lanes are clusters, and not boxes."""
    return unit * F64_LANES < len(tree.ids)


@jitable
def used_lanes(tree: Tree, unit: int) -> int:
    """Return a bit for each lane of a unit that holds anything."""
    return int(load(tree.extremes, (unit, OFFSET, 0)) < math.inf)


@jitable
def allowed_lanes(tree: Tree, unit: int, barred: tuple[int, int]) -> int:
    """Return the used lanes, less those whose group lies in the closed range ``barred``."""
    groups = load(tree.groups, (unit, 0))
    return int(((groups < barred[0]) | (groups > barred[1])) & used_lanes(tree, unit))


@jitable
def lowest_lane(lanes: int, bound: Lanes) -> int:
    """Return which of some lanes has the lowest bound."""
    return int(first_lane(lanes & (bound <= reduce_min(select(lanes, bound, math.inf)))))


@jitable
def within(tree: Tree, unit: int, bound: Lanes, limit: float, or_radius: bool) -> int:
    """Return the lanes whose bound is at most ``limit``.

    With ``or_radius``, the tree's weights are radii, and a lane also counts if its own reaches
    the query. That finds reverse neighbours.
    """
    lanes = bound <= limit
    if or_radius:
        lanes |= bound <= load(tree.extremes, (unit, WEIGHT, 0))
    return int(lanes)


@jitable
def push(path: Path, depth: int, unit: int, lanes: int, bound: Lanes) -> int:
    """Note that some lanes of a node are to be visited; return the new depth."""
    path.units[as_unsigned(depth)] = unit
    path.lanes[as_unsigned(depth)] = lanes
    store(path.bounds, (depth, 0), bound)
    return depth + 1


@jitable
def next_unit(tree: Tree, path: Path, depth: int, limit: float, or_radius: bool) -> tuple[int, int]:
    """Return the next unit that is ``within`` reach, or -1 at the end, and its depth."""
    while depth:
        top = as_unsigned(depth - 1)
        node = path.units[top]
        bound = load(path.bounds, (top, 0))
        lanes = path.lanes[top] & within(tree, node, bound, limit, or_radius)
        if lanes:
            lane = lowest_lane(lanes, bound)
            path.lanes[top] = lanes ^ (1 << lane)
            return tree.first_child[as_unsigned(node)] + lane, depth
        depth -= 1
    return -1, depth
