"""The CF-tree of Zhang, Ramakrishnan and Livny, in flat arrays.

A cluster descends to the nearest entry at each level. It joins the subcluster that it reaches if
the limits allow, and is a new one if not. An overfull node splits around its two farthest entries.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuclust._backends.memory import require
from gpuclust._core.clusters import Clusters, empty_clusters
from gpuclust._core.criteria import MEAN, WARD, merge_cost
from gpuclust._jit import jitable, kernel
from gpuclust._native.clusters import copy_cluster, distance, pull_in
from gpuclust._native.pairwise import padded, set_column, squared_gaps
from gpuclust._native.simd import (
    F64_LANES,
    as_unsigned,
    first_lane,
    load,
    minimum,
    reduce_min,
    splat,
    store,
)
from gpuclust._native.threads import aligned
from gpuclust._typing import HostArray, Operand

#: The fields of ``CFTree.counters``, which is an array so that kernels can change it.
N_NODES, N_SUBCLUSTERS, ROOT, HEIGHT = range(4)
#: Scratch of shapes (nodes, 2), (2, w) and (d,): the path down, distances, and a point.
Work: TypeAlias = tuple[HostArray, HostArray, HostArray]


class Limits(NamedTuple):
    """A merge must keep the radius within ``threshold``, or cost at most ``ward_threshold``.

    The Ward threshold is of Ward's cost, and rises from 0 to keep the subclusters within the cap.
    Raising the radius instead would, in many dimensions, let one heavy subcluster swallow all the
    others.
    """

    threshold: float
    ward_threshold: float
    branching: int
    max_subclusters: int
    min_subclusters: int  # subclusters that condensing must leave
    #: Whether each half of a split gets a third at least. Outliers otherwise fill a node each.
    balanced: bool


@jitable
def allows(
    limits: Limits, d2: Operand, weight_a: Operand, weight_b: Operand, sse: Operand
) -> Operand:
    """Say whether two clusters may merge, given the sum of their ``sse``."""
    cost = merge_cost(WARD, d2, weight_a, 0.0, weight_b, 0.0)
    within = sse + cost <= limits.threshold * limits.threshold * (weight_a + weight_b)
    return within | (cost <= limits.ward_threshold)


class CFTree(NamedTuple):
    """Nodes of ``w`` places each. Node 0 is the first leaf."""

    subclusters: Clusters  # in order of age
    centres: HostArray  # (nodes w / 16, d, 16): each entry's mean, or infinity in a spare place
    mass: HostArray  # (nodes, w): the weight under each entry of an inner node
    child: HostArray  # (nodes, w): a node; or in a leaf, a subcluster
    size: HostArray  # (nodes,)
    next_leaf: HostArray  # (nodes,): the next leaf, or -1
    counters: HostArray  # the nodes and subclusters in use, the root, and the levels above leaves


def empty_tree(d: int, branching: int, nodes: int = 4, subclusters: int = 64) -> CFTree:
    """Return a tree that is one empty leaf, with room for more."""
    width = padded(branching + 1)
    needed = 8 * (nodes * width * (d + 2) + subclusters * (2 * d + 3))
    require(needed, None, f"A CF-tree of {subclusters:,} subclusters")
    centres = aligned((nodes * width // F64_LANES, d, F64_LANES), np.float64)
    centres[:] = math.inf
    links = np.zeros((nodes, width), np.int64), np.zeros(nodes, np.int64), np.full(nodes, -1)
    counters = np.array([1, 0, 0, 0])
    return CFTree(
        empty_clusters(subclusters, d), centres, np.zeros((nodes, width)), *links, counters
    )


def enlarged(tree: CFTree, branching: int) -> CFTree:
    """Return the tree with twice the room that it uses."""
    nodes = max(len(tree.size), 2 * int(tree.counters[N_NODES] + tree.counters[HEIGHT] + 2))
    subclusters = max(len(tree.subclusters.first_row), 2 * int(tree.counters[N_SUBCLUSTERS]))
    larger = empty_tree(tree.centres.shape[1], branching, nodes, subclusters)
    for new, old in zip(_arrays(larger), _arrays(tree), strict=True):
        new[: len(old)] = old
    return larger


def copied(tree: CFTree) -> CFTree:
    """Return a tree that shares no memory with this one."""
    require(sum(array.nbytes for array in _arrays(tree)), None, "Updating this CF-tree")
    centres = aligned(tree.centres.shape, np.float64)
    centres[:] = tree.centres
    return CFTree(
        subclusters=Clusters(*(part.copy() for part in tree.subclusters)),
        centres=centres,
        mass=tree.mass.copy(),
        child=tree.child.copy(),
        size=tree.size.copy(),
        next_leaf=tree.next_leaf.copy(),
        counters=tree.counters.copy(),
    )


def _arrays(tree: CFTree) -> tuple[HostArray, ...]:
    subclusters, *others = tree
    return (*subclusters, *others)


def leaf_order(tree: CFTree) -> HostArray:
    """Return the subclusters leaf by leaf, so that neighbours are mostly near each other."""
    order = np.empty(tree.counters[N_SUBCLUSTERS], np.int64)
    _list_leaves(tree, order)
    return order


@kernel
def _list_leaves(tree: CFTree, order: HostArray) -> None:
    leaf = count = 0
    while leaf >= 0:
        for place in range(tree.size[leaf]):
            order[count + place] = tree.child[leaf, place]
        count += tree.size[leaf]
        leaf = tree.next_leaf[leaf]


@jitable
def _distances_to_entries(tree: CFTree, node: int, point: HostArray, gaps: HostArray) -> float:
    """Write the squared distance from a point to each entry of a node; return the least."""
    first, lowest = node * (len(gaps) // F64_LANES), splat(math.inf)
    for unit in range((tree.size[as_unsigned(node)] + F64_LANES - 1) // F64_LANES):
        lanes = squared_gaps(tree.centres, first + unit, point)
        store(gaps, (unit * F64_LANES,), lanes)
        lowest = minimum(lowest, lanes)
    return float(reduce_min(lowest))


@jitable
def _nearest(tree: CFTree, node: int, point: HostArray, gaps: HostArray) -> int:
    lowest, place = _distances_to_entries(tree, node, point, gaps), 0
    for start in range((tree.size[as_unsigned(node)] - 1) // F64_LANES * F64_LANES, -1, -F64_LANES):
        lanes = load(gaps, (start,)) <= lowest
        place = start + first_lane(lanes) if lanes else place
    # If a distance is NaN, a spare place can seem the nearest.
    return int(min(place, max(tree.size[as_unsigned(node)] - 1, 0)))


@jitable
def _read_entry(tree: CFTree, node: int, place: int, point: HostArray) -> None:
    slot = node * tree.child.shape[1] + place
    for k in range(len(point)):
        point[k] = tree.centres[slot // F64_LANES, k, slot % F64_LANES]


@jitable
def _add_to_entry(tree: CFTree, node: int, place: int, point: HostArray, weight: float) -> None:
    """Add weight at a point to an inner entry."""
    tree.mass[as_unsigned(node), as_unsigned(place)] += weight
    slot, share = (
        node * tree.child.shape[1] + place,
        weight / tree.mass[as_unsigned(node), as_unsigned(place)],
    )
    unit, lane = tree.centres[as_unsigned(slot // F64_LANES)], as_unsigned(slot % F64_LANES)
    for k in range(len(point)):
        unit[k, lane] += share * (point[k] - unit[k, lane])


@jitable
def _append(tree: CFTree, node: int, child: int, point: HostArray, mass: float) -> None:
    place = tree.size[node]
    set_column(tree.centres, node * tree.child.shape[1] + place, point)
    tree.child[node, place] = child
    tree.mass[node, place] = mass
    tree.size[node] = place + 1


@kernel
def _summarise(
    tree: CFTree, parent: int, place: int, node: int, is_leaf: bool, point: HostArray
) -> None:
    """Make an inner entry stand for a node."""
    tree.child[parent, place], tree.mass[parent, place] = node, 0.0
    tree.size[parent] = max(tree.size[parent], place + 1)
    for entry in range(tree.size[node]):
        _read_entry(tree, node, entry, point)
        if entry == 0:
            set_column(tree.centres, parent * tree.child.shape[1] + place, point)
        child = tree.child[node, entry]
        mass = tree.subclusters.weight[child] if is_leaf else tree.mass[node, entry]
        _add_to_entry(tree, parent, place, point, mass)


@kernel
def _split(tree: CFTree, node: int, balanced: bool, gaps: HostArray, point: HostArray) -> int:
    """Move the entries nearer to the later of the farthest pair to a new node; return it."""
    size, widest, a, b = tree.size[node], -1.0, 0, 1
    for i in range(size):
        _read_entry(tree, node, i, point)
        _distances_to_entries(tree, node, point, gaps[0])
        for j in range(i + 1, size):
            if gaps[0, j] > widest:
                widest, a, b = gaps[0, j], i, j
    for side in range(2):
        _read_entry(tree, node, b if side else a, point)
        _distances_to_entries(tree, node, point, gaps[side])
    near = 0
    for i in range(size):
        preference = gaps[0, i] - gaps[1, i]
        if i == a:
            preference = -math.inf
        elif math.isnan(preference):  # Entries must have an order, or one side could get them all.
            preference = 0.0
        gaps[0, i] = preference
        near += preference < 0
    fewest = max(size // 3, 1) if balanced else 1
    near = min(max(near, fewest), size - fewest)
    twin = tree.counters[N_NODES]
    tree.size[node] = 0
    tree.counters[N_NODES] += 1
    tree.next_leaf[twin] = tree.next_leaf[node]
    tree.next_leaf[node] = twin
    for i in range(size):
        ahead = 0
        for j in range(size):
            ahead += (gaps[0, j] < gaps[0, i]) | ((gaps[0, j] == gaps[0, i]) & (j < i))
        side = node if ahead < near else twin
        _read_entry(tree, node, i, point)
        _append(tree, side, tree.child[node, i], point, tree.mass[node, i])
    for k in range(len(point)):
        point[k] = math.inf
    for i in range(tree.size[node], size):
        set_column(tree.centres, node * tree.child.shape[1] + i, point)
    return int(twin)


@kernel
def _split_upward(tree: CFTree, node: int, limits: Limits, work: Work) -> None:
    """Split an overfull leaf, and each node on the path to it that this overfills."""
    path, gaps, point = work
    counters = tree.counters
    depth = counters[HEIGHT]
    leaf = node
    while tree.size[node] > limits.branching:
        twin = _split(tree, node, limits.balanced, gaps, point)
        if depth:
            depth -= 1
            parent, place = path[depth, 0], path[depth, 1]
        else:
            parent, place = counters[N_NODES], 0
            counters[ROOT] = parent
            counters[N_NODES] += 1
            counters[HEIGHT] += 1
        _summarise(tree, parent, place, node, node == leaf, point)
        _summarise(tree, parent, tree.size[parent], twin, node == leaf, point)
        node = parent


@kernel
def insert(
    tree: CFTree,
    incoming: Clusters,
    start: int,
    fewest: int,
    limits: Limits,
    joined: HostArray,
    work: Work,
) -> int:
    """Insert clusters from ``start`` on, and write the subcluster that each ``joined``.

    Nothing merges if fewer than ``fewest`` subclusters could then result. Returns where it
    stopped: early, if it ran out of room or passed the cap.
    """
    path, gaps, scratch = work
    counters, held, row = tree.counters, tree.subclusters, gaps[0]
    for i in range(start, len(incoming.weight)):
        count, node, height = counters[N_SUBCLUSTERS], counters[ROOT], counters[HEIGHT]
        if count > limits.max_subclusters or count == len(held.weight):
            return i
        if counters[N_NODES] + height + 2 > len(tree.size):
            return i
        point, weight = incoming.mean[as_unsigned(i)], incoming.weight[as_unsigned(i)]
        place = _nearest(tree, node, point, row)
        for depth in range(height):
            path[depth, 0], path[depth, 1] = node, place
            _add_to_entry(tree, node, place, point, weight)
            node = tree.child[as_unsigned(node), as_unsigned(place)]
            place = _nearest(tree, node, point, row)
        j = tree.child[as_unsigned(node), as_unsigned(place)]
        d2 = distance(held, j, incoming, i, 2.0, scratch)
        may_merge = count > 0 and count + len(incoming.weight) - i > fewest
        sse = held.sse[j] + incoming.sse[i]
        if may_merge and allows(limits, d2, held.weight[j], weight, sse):
            pull_in(held, j, incoming, i, MEAN, d2)
            set_column(tree.centres, node * len(row) + place, held.mean[j])
            joined[i] = j
        else:
            copy_cluster(held, count, incoming, i)
            _append(tree, node, count, point, 0.0)
            joined[i] = count
            counters[N_SUBCLUSTERS] += 1
            if tree.size[node] > limits.branching:
                _split_upward(tree, node, limits, work)
    return len(incoming.weight)
