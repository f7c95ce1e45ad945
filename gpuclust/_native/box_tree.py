"""A tree of bounding boxes, sixteen wide, that can follow clusters as they move.

A *unit* is sixteen lanes: clusters in a leaf, boxes in a node. Leaves come first and the root
last. A cluster is a box of no size, so one piece of code bounds both.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import Criterion, terms
from gpuclust._core.search import PointSet
from gpuclust._jit import jitable, kernel
from gpuclust._native.simd import F64_LANES, as_unsigned, load, reduce_min, select, store
from gpuclust._native.threads import aligned, in_ranges
from gpuclust._typing import HostArray

OFFSET, INVERSE_WEIGHT, WEIGHT = range(3)
MIXED = -1


class Tree(NamedTuple):
    """Flat arrays over ``u`` units, of which ``len(ids) / 16`` are leaves."""

    #: (u + nodes, d, 16): every unit's lower corners, then the nodes' upper corners.
    corners: HostArray
    #: (u, 3, 16): the least offset, most inverse weight and most weight below. Empty: an infinite
    #: offset.
    extremes: HostArray
    groups: HostArray  # (u, 16): the group of everything below, or MIXED
    ids: HostArray  # the cluster in each leaf lane
    first_child: HostArray  # (u,): the unit under lane 0 of a node
    parent: HostArray  # (u,): 16 x the node above + the lane there, or -1 at the root


@jitable
def upper(tree: Tree, unit: int) -> int:
    """Return where a unit's upper corners are."""
    leaves = len(tree.ids) // F64_LANES
    return unit if unit < leaves else unit + len(tree.parent) - leaves


@jitable
def _clear(tree: Tree, unit: int) -> None:
    for k in range(tree.corners.shape[1]):
        store(tree.corners, (unit, k, 0), math.inf)
        store(tree.corners, (upper(tree, unit), k, 0), math.inf)
    store(tree.extremes, (unit, OFFSET, 0), math.inf)
    store(tree.extremes, (unit, INVERSE_WEIGHT, 0), 0.5)
    store(tree.extremes, (unit, WEIGHT, 0), 1.0)
    store(tree.groups, (unit, 0), MIXED)


@jitable
def _write(tree: Tree, place: int, clusters: Clusters, i: int, group: int, cost: int) -> None:
    unit, lane = place // F64_LANES, place % F64_LANES
    for k in range(tree.corners.shape[1]):
        tree.corners[unit, k, lane] = clusters.mean[i, k]
    offset, inverse_weight = terms(cost, clusters.weight[i], clusters.sse[i])
    tree.extremes[unit, OFFSET, lane], tree.extremes[unit, INVERSE_WEIGHT, lane] = (
        offset,
        inverse_weight,
    )
    tree.extremes[unit, WEIGHT, lane] = clusters.weight[i]
    tree.groups[unit, lane], tree.ids[place] = group, i


@jitable
def _pass_group_up(tree: Tree, unit: int) -> None:
    node, lane = tree.parent[unit] // F64_LANES, tree.parent[unit] % F64_LANES
    group, used = tree.groups[unit, 0], load(tree.extremes, (unit, OFFSET, 0)) < math.inf
    tree.groups[node, lane] = MIXED if (load(tree.groups, (unit, 0)) != group) & used else group


@kernel
def regroup(tree: Tree, groups: HostArray) -> None:
    """Give the first places new groups."""
    for place in range(len(groups)):
        tree.groups[as_unsigned(place // F64_LANES), as_unsigned(place % F64_LANES)] = groups[place]
    for unit in range(len(tree.parent) - 1):
        _pass_group_up(tree, unit)


@jitable
def _refit(tree: Tree, unit: int) -> None:
    """Make the box above a unit fit it."""
    node, lane = tree.parent[unit] // F64_LANES, tree.parent[unit] % F64_LANES
    offset = load(tree.extremes, (unit, OFFSET, 0))
    used, top, node_top = offset < math.inf, upper(tree, unit), upper(tree, node)
    for k in range(tree.corners.shape[1]):
        low, high = load(tree.corners, (unit, k, 0)), load(tree.corners, (top, k, 0))
        tree.corners[node, k, lane] = reduce_min(select(used, low, math.inf))
        tree.corners[node_top, k, lane] = -reduce_min(select(used, 0.0 - high, math.inf))
    tree.extremes[node, OFFSET, lane] = reduce_min(offset)
    for term in (INVERSE_WEIGHT, WEIGHT):
        values = load(tree.extremes, (unit, term, 0))
        tree.extremes[node, term, lane] = -reduce_min(select(used, 0.0 - values, 0.0))
    _pass_group_up(tree, unit)


@kernel
def _fill_leaves(tree: Tree, side: PointSet, cost: int, start: int, stop: int) -> None:
    for unit in range(start, stop):
        first = unit * F64_LANES
        if first + F64_LANES > len(side.ids):
            _clear(tree, unit)
        for place in range(first, min(first + F64_LANES, len(side.ids))):
            _write(tree, place, side.clusters, side.ids[place], side.groups[place], cost)


@kernel
def _fill_nodes(tree: Tree) -> None:
    """Link the levels, and fit every box."""
    start, stop = 0, len(tree.ids) // F64_LANES
    while stop < len(tree.parent):
        for unit in range(start, stop):
            tree.parent[unit] = stop * F64_LANES + unit - start
            if (unit - start) % F64_LANES == 0:
                _clear(tree, tree.parent[unit] // F64_LANES)
                tree.first_child[tree.parent[unit] // F64_LANES] = unit
            _refit(tree, unit)
        start, stop = stop, tree.parent[stop - 1] // F64_LANES + 1
    tree.parent[start] = -1


def build(side: PointSet, criterion: Criterion, spare: int = 0) -> Tree:
    """Return the tree over a side in its own order, with ``spare`` empty places at the end."""
    d = side.clusters.mean.shape[1]
    units = leaves = width = max(1, -(-(len(side.ids) + spare) // F64_LANES))
    while width > 1:
        width = -(-width // F64_LANES)
        units += width
    tree = Tree(
        aligned((2 * units - leaves, d, F64_LANES), np.float64),
        aligned((units, 3, F64_LANES), np.float64),
        np.empty((units, F64_LANES), np.int64),
        np.full(leaves * F64_LANES, -1),
        np.empty(units, np.int64),
        np.empty(units, np.int64),
    )
    work = len(side.ids) * (10 + d)
    in_ranges(lambda *span: _fill_leaves(tree, side, criterion.cost, *span), leaves, work)
    _fill_nodes(tree)
    return tree


@jitable
def put(tree: Tree, place: int, clusters: Clusters, i: int, group: int, cost: int) -> None:
    """Store cluster ``i`` at a place, and grow the boxes above to hold it."""
    _write(tree, place, clusters, i, group, cost)
    unit, lane = place // F64_LANES, place % F64_LANES
    offset, inverse_weight = (
        tree.extremes[unit, OFFSET, lane],
        tree.extremes[unit, INVERSE_WEIGHT, lane],
    )
    while tree.parent[unit] >= 0:
        unit, lane = tree.parent[unit] // F64_LANES, tree.parent[unit] % F64_LANES
        top, empty = upper(tree, unit), tree.extremes[unit, OFFSET, lane] == math.inf
        for k in range(tree.corners.shape[1]):
            value = clusters.mean[i, k]
            tree.corners[unit, k, lane] = min(tree.corners[unit, k, lane], value)
            tree.corners[top, k, lane] = value if empty else max(tree.corners[top, k, lane], value)
        tree.extremes[unit, OFFSET, lane] = min(tree.extremes[unit, OFFSET, lane], offset)
        tree.extremes[unit, INVERSE_WEIGHT, lane] = max(
            tree.extremes[unit, INVERSE_WEIGHT, lane], inverse_weight
        )
        weight = max(tree.extremes[unit, WEIGHT, lane], clusters.weight[i])
        tree.extremes[unit, WEIGHT, lane], tree.groups[unit, lane] = weight, MIXED


@jitable
def remove(tree: Tree, place: int) -> None:
    """Empty a place. The boxes above stay as they are: loose, but still true."""
    tree.extremes[place // F64_LANES, OFFSET, place % F64_LANES] = math.inf
