"""A tree of bounding boxes, sixteen wide, that can follow clusters as they move.

A *unit* is sixteen lanes: clusters in a leaf, boxes in a node. Leaves come first and the root
last. A cluster is a box of no size, so one piece of code bounds both.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.contract import Side
from gpuclust._backends.cpu.lanes import NARROW, at, keep, least, load, store
from gpuclust._backends.cpu.threads import aligned, in_ranges
from gpuclust._jit import jitable, kernel
from gpuclust._model.clusters import Clusters
from gpuclust._model.criteria import Criterion, terms
from gpuclust._typing import HostArray

BASE, EASE, WEIGHT = range(3)
MIXED = -1


class Tree(NamedTuple):
    """Flat arrays over ``u`` units, of which ``len(ids) / 16`` are leaves."""

    #: (u + nodes, d, 16): every unit's lower corners, then the nodes' upper corners.
    corners: HostArray
    #: (u, 3, 16): the least base, most ease and most weight below. Empty: an infinite base.
    extremes: HostArray
    groups: HostArray  # (u, 16): the group of everything below, or MIXED
    ids: HostArray  # the cluster in each leaf lane
    first_child: HostArray  # (u,): the unit under lane 0 of a node
    parent: HostArray  # (u,): 16 x the node above + the lane there, or -1 at the root


@jitable
def upper(tree: Tree, unit: int) -> int:
    """Return where a unit's upper corners are."""
    leaves = len(tree.ids) // NARROW
    return unit if unit < leaves else unit + len(tree.parent) - leaves


@jitable
def _clear(tree: Tree, unit: int) -> None:
    for k in range(tree.corners.shape[1]):
        store(tree.corners, (unit, k, 0), math.inf)
        store(tree.corners, (upper(tree, unit), k, 0), math.inf)
    store(tree.extremes, (unit, BASE, 0), math.inf)
    store(tree.extremes, (unit, EASE, 0), 0.5)
    store(tree.extremes, (unit, WEIGHT, 0), 1.0)
    store(tree.groups, (unit, 0), MIXED)


@jitable
def _write(tree: Tree, place: int, clusters: Clusters, i: int, group: int, cost: int) -> None:
    unit, lane = place // NARROW, place % NARROW
    for k in range(tree.corners.shape[1]):
        tree.corners[unit, k, lane] = clusters.mean[i, k]
    base, ease = terms(cost, clusters.weight[i], clusters.sse[i])
    tree.extremes[unit, BASE, lane], tree.extremes[unit, EASE, lane] = base, ease
    tree.extremes[unit, WEIGHT, lane] = clusters.weight[i]
    tree.groups[unit, lane], tree.ids[place] = group, i


@jitable
def _pass_group_up(tree: Tree, unit: int) -> None:
    node, lane = tree.parent[unit] // NARROW, tree.parent[unit] % NARROW
    group, used = tree.groups[unit, 0], load(tree.extremes, (unit, BASE, 0)) < math.inf
    tree.groups[node, lane] = MIXED if (load(tree.groups, (unit, 0)) != group) & used else group


@kernel
def regroup(tree: Tree, groups: HostArray) -> None:
    """Give the first places new groups."""
    for place in range(len(groups)):
        tree.groups[at(place // NARROW), at(place % NARROW)] = groups[place]
    for unit in range(len(tree.parent) - 1):
        _pass_group_up(tree, unit)


@jitable
def _refit(tree: Tree, unit: int) -> None:
    """Make the box above a unit fit it."""
    node, lane = tree.parent[unit] // NARROW, tree.parent[unit] % NARROW
    base = load(tree.extremes, (unit, BASE, 0))
    used, top, node_top = base < math.inf, upper(tree, unit), upper(tree, node)
    for k in range(tree.corners.shape[1]):
        low, high = load(tree.corners, (unit, k, 0)), load(tree.corners, (top, k, 0))
        tree.corners[node, k, lane] = least(keep(used, low, math.inf))
        tree.corners[node_top, k, lane] = -least(keep(used, 0.0 - high, math.inf))
    tree.extremes[node, BASE, lane] = least(base)
    for term in (EASE, WEIGHT):
        values = load(tree.extremes, (unit, term, 0))
        tree.extremes[node, term, lane] = -least(keep(used, 0.0 - values, 0.0))
    _pass_group_up(tree, unit)


@kernel
def _fill_leaves(tree: Tree, side: Side, cost: int, start: int, stop: int) -> None:
    for unit in range(start, stop):
        first = unit * NARROW
        if first + NARROW > len(side.ids):
            _clear(tree, unit)
        for place in range(first, min(first + NARROW, len(side.ids))):
            _write(tree, place, side.clusters, side.ids[place], side.groups[place], cost)


@kernel
def _fill_nodes(tree: Tree) -> None:
    """Link the levels, and fit every box."""
    start, stop = 0, len(tree.ids) // NARROW
    while stop < len(tree.parent):
        for unit in range(start, stop):
            tree.parent[unit] = stop * NARROW + unit - start
            if (unit - start) % NARROW == 0:
                _clear(tree, tree.parent[unit] // NARROW)
                tree.first_child[tree.parent[unit] // NARROW] = unit
            _refit(tree, unit)
        start, stop = stop, tree.parent[stop - 1] // NARROW + 1
    tree.parent[start] = -1


def build(side: Side, criterion: Criterion, spare: int = 0) -> Tree:
    """Return the tree over a side in its own order, with ``spare`` empty places at the end."""
    d = side.clusters.mean.shape[1]
    units = leaves = width = max(1, -(-(len(side.ids) + spare) // NARROW))
    while width > 1:
        width = -(-width // NARROW)
        units += width
    tree = Tree(
        aligned((2 * units - leaves, d, NARROW), np.float64),
        aligned((units, 3, NARROW), np.float64),
        np.empty((units, NARROW), np.int64),
        np.full(leaves * NARROW, -1),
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
    unit, lane = place // NARROW, place % NARROW
    base, ease = tree.extremes[unit, BASE, lane], tree.extremes[unit, EASE, lane]
    while tree.parent[unit] >= 0:
        unit, lane = tree.parent[unit] // NARROW, tree.parent[unit] % NARROW
        top, empty = upper(tree, unit), tree.extremes[unit, BASE, lane] == math.inf
        for k in range(tree.corners.shape[1]):
            value = clusters.mean[i, k]
            tree.corners[unit, k, lane] = min(tree.corners[unit, k, lane], value)
            tree.corners[top, k, lane] = value if empty else max(tree.corners[top, k, lane], value)
        tree.extremes[unit, BASE, lane] = min(tree.extremes[unit, BASE, lane], base)
        tree.extremes[unit, EASE, lane] = max(tree.extremes[unit, EASE, lane], ease)
        weight = max(tree.extremes[unit, WEIGHT, lane], clusters.weight[i])
        tree.extremes[unit, WEIGHT, lane], tree.groups[unit, lane] = weight, MIXED


@jitable
def remove(tree: Tree, place: int) -> None:
    """Empty a place. The boxes above stay as they are: loose, but still true."""
    tree.extremes[place // NARROW, BASE, place % NARROW] = math.inf
