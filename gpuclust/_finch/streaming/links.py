"""Find the first neighbours of some nodes, and the nodes whose first neighbour they become."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.transfer import asarray_like, to_host
from gpuclust._core.clusters import Clusters, difference, readonly_subset, renumbered
from gpuclust._core.criteria import NEAREST, Criterion
from gpuclust._core.search import FEW_COLUMNS, PointSet
from gpuclust._finch.streaming.nodes import CHANGED, CLEAN, DEAD, N_USED, Nodes
from gpuclust._jit import ZERO, jitable, kernel
from gpuclust._native import box_tree
from gpuclust._native.clusters import beats, distance
from gpuclust._native.descent import (
    is_leaf,
    lowest_lane,
    next_unit,
    push,
    root,
    used_lanes,
    within,
)
from gpuclust._native.simd import F64_LANES, fma, load, splat, store
from gpuclust._native.tree_search import TreeSearch, new_tree_search, reach, widen
from gpuclust._neighbors.nearest import first_neighbors
from gpuclust._neighbors.search import in_spatial_order, search_across
from gpuclust._typing import HostArray

_SKETCH = 3 * F64_LANES  # columns
_SKETCH_FROM = 96  # columns
_SAMPLE = 256  # points
_WORTH_ORDERING = 2048  # queries


def relink_all(nodes: Nodes, points: Clusters, power: float) -> HostArray:
    """Search afresh for every node, wherever the points are; return those whose link moved."""
    live = np.flatnonzero(nodes.state != DEAD)
    live = live[np.argsort(to_host(points.first_row)[live])]
    link, d2 = first_neighbors(
        renumbered(readonly_subset(points, asarray_like(live, points.first_row))), power
    )
    link = live[to_host(link)]
    moved = live[nodes.link[live] != link]
    nodes.link[live], nodes.d2[live] = link, to_host(d2)
    return moved


def relink_in_tiles(
    nodes: Nodes, points: Clusters, first_row: HostArray, asking: HostArray, power: float
) -> HostArray:
    """Search for the asking nodes, and offer the changed to the rest; return those taken."""
    clean = np.flatnonzero(nodes.state == CLEAN)
    like = points.first_row
    criterion = Criterion(power=power)

    def side(ids: HostArray) -> PointSet:
        placed = asarray_like(ids, like)
        return (
            in_spatial_order(points, placed)
            if len(asking) >= _WORTH_ORDERING
            else PointSet(points, placed, placed)
        )

    # A later copy of a clean node loses every tie to it, and would only make more ties.
    link = nodes.link[clean]
    oldest = first_row[asking[nodes.state[asking] == CHANGED]].min(initial=2**62)
    copy = (nodes.d2[clean] == 0) & (nodes.state[link] == CLEAN)
    copy &= first_row[link] < np.minimum(first_row[clean], oldest)
    nodes.d2[asking] = 0.0
    ours, theirs = side(asking), side(np.concatenate([clean[~copy], asking]))
    asking, others = to_host(ours.ids), to_host(theirs.ids)
    link, d2 = nodes.link[others], nodes.d2[others]
    found, offered = search_across(ours, theirs, criterion, asarray_like(d2, like))
    nodes.link[asking], nodes.d2[asking] = to_host(found.neighbor), to_host(found.cost)
    new, cost = to_host(offered.neighbor), to_host(offered.cost)
    wins = (cost < d2) | ((cost == d2) & (first_row[new] < first_row[link]))
    wins &= nodes.state[others] == CLEAN
    nodes.link[others[wins]], nodes.d2[others[wins]] = new[wins], cost[wins]
    return others[wins]


class _View(NamedTuple):
    """What the box tree holds of each slot."""

    shown: Clusters  # The means are the points or their sketches, and the weights are ``d2``.
    slack: HostArray  # how far rounding may have moved a sketch along each axis
    tree: box_tree.Tree
    place: HostArray  # in the tree, or -1
    tail: HostArray  # (1,) the next free place
    state: TreeSearch
    scratch: HostArray


class Index:
    """A box tree over a level, with an unsorted tail for new nodes. It wears out.

    Each box also knows the longest link under it, and so whether a point could shorten one.
    In many dimensions the boxes are over a projection, which never lengthens a distance.
    """

    def __init__(self, nodes: Nodes, points: Clusters, power: float) -> None:
        live, (slots, d) = np.flatnonzero(nodes.state != DEAD), points.mean.shape
        self.nodes, self.points, self.power, self.basis = nodes, points, power, None
        shown, slack = points._replace(weight=nodes.d2), np.zeros(slots)
        if power == 2 and _SKETCH_FROM <= d <= 16384 and len(live) >= 2 * _SKETCH:
            sample = points.mean[live[:: max(1, len(live) // _SAMPLE)]]
            origin = sample[0] + (sample - sample[0]).mean(axis=0)
            self.basis = origin, _main_axes(sample - origin)
            shown = shown._replace(mean=np.zeros((slots, _SKETCH)))
            _project(points, live, *self.basis, shown.mean, slack)
        side = in_spatial_order(shown, live)
        spare = 32 + (8 * math.isqrt(len(live)) if d <= FEW_COLUMNS else len(live) // 2)
        place = np.full(slots, -1)
        place[side.ids] = np.arange(len(live))
        tree, state = box_tree.build(side, NEAREST, spare), new_tree_search(shown.mean.shape[1])
        self.view = _View(shown, slack, tree, place, np.array([len(live)]), state, np.empty(d))
        self.last_slot, self.moves_left = nodes.counters[N_USED] + spare, 8 * len(live) + 2048

    def has_room(self) -> bool:
        """Say whether the tail holds the new nodes, and the boxes are still tight enough."""
        return bool(self.moves_left > 0 and self.nodes.counters[N_USED] <= self.last_slot)

    def relink(self, asking: HostArray, gone: HostArray, out: HostArray) -> HostArray:
        """Do what ``relink_in_tiles`` does, one node at a time."""
        self.moves_left -= len(asking) + len(gone)
        if self.basis is not None:
            moved = asking[self.nodes.state[asking] == CHANGED]
            _project(self.points, moved, *self.basis, self.view.shown.mean, self.view.slack)
        return out[: _relink(self.view, self.nodes, self.points, asking, gone, self.power, out)]


def _main_axes(centred: HostArray) -> HostArray:
    """Return orthonormal columns that span most of a sample's variance."""
    centred = centred / max(np.abs(centred).max(), 1e-300)
    axes = centred[:_SKETCH].T
    for _ in range(2):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    return np.ascontiguousarray(axes)


@kernel
def _project(
    points: Clusters,
    ids: HostArray,
    origin: HostArray,
    axes: HostArray,
    sketches: HostArray,
    slack: HostArray,
) -> None:
    """Write some points' sketches, which are three vectors wide, and a bound on their rounding."""
    for i in ids:
        mean, residual = points.mean[i], points.residual[min(i, len(points.residual) - 1)]
        a = b = c = splat(0.0)
        size = 0.0
        for k in range(len(origin)):
            value = difference(origin[k], 0.0, mean[k], residual[k])
            a, b = fma(load(axes, (k, 0)), value, a), fma(load(axes, (k, F64_LANES)), value, b)
            c, size = fma(load(axes, (k, 2 * F64_LANES)), value, c), size + abs(value)
        store(sketches, (i, 0), a)
        store(sketches, (i, F64_LANES), b)
        store(sketches, (i, 2 * F64_LANES), c)
        slack[i] = size * 2.0**-36


@jitable
def _take_over(nodes: Nodes, j: int, i: int, d2: float, out: HostArray, count: int) -> int:
    """Link node ``j`` to ``i``, and list it once in ``out`` if it is clean; return the count."""
    nodes.link[j] = i
    nodes.d2[j] = d2
    if nodes.state[j] != CLEAN or nodes.spot[j] >= 0:
        return count
    nodes.spot[j] = 0
    out[count] = j
    return count + 1


@jitable
def _visit(
    view: _View, nodes: Nodes, points: Clusters, i: int, power: float, out: HostArray, count: int
) -> int:
    """Walk the tree for node ``i``, adding to ``out`` the clean nodes that it takes over."""
    tree = view.tree
    span = view.state.span
    widen(view.shown.mean[i], span)
    for k in range(span.shape[1]):
        span[0, k] -= view.slack[i]
        span[1, k] += view.slack[i]
    may_take_over = nodes.state[i] == CHANGED
    unit, depth = root(tree), 0
    while unit >= 0:
        bound = reach(tree, unit, span, power)
        lanes = used_lanes(tree, unit)
        if is_leaf(tree, unit):
            lanes &= within(tree, unit, bound, nodes.d2[i], may_take_over)
            while lanes:
                lane = lowest_lane(lanes, bound)
                j = tree.ids[unit * F64_LANES + lane]
                if j != i:
                    d2 = distance(points, i, points, j, power, view.scratch)
                    if beats(d2, j, nodes.d2[i], nodes.link[i], points.first_row):
                        nodes.link[i] = j
                        nodes.d2[i] = d2
                    if beats(d2, i, nodes.d2[j], nodes.link[j], points.first_row):
                        count = _take_over(nodes, j, i, d2, out, count)
                        tree.extremes[unit, box_tree.WEIGHT, lane] = d2
                lanes ^= 1 << lane
                lanes &= within(tree, unit, bound, nodes.d2[i], may_take_over)
        else:
            depth = push(view.state.path, depth, unit, lanes, bound)
        unit, depth = next_unit(tree, view.state.path, depth, nodes.d2[i], may_take_over)
    return count


@jitable
def _show(view: _View, i: int) -> None:
    """Put a node in the tree, where it now is."""
    if view.place[i] < 0:
        view.place[i] = view.tail[0]
        view.tail[0] += 1
    box_tree.put(view.tree, view.place[i], view.shown, i, i, ZERO)


@jitable
def _set_radius(tree: box_tree.Tree, place: int, d2: float) -> None:
    """Give a place the length of its link, and grow the longest links of the boxes above."""
    unit, lane = divmod(place, F64_LANES)
    tree.extremes[unit, box_tree.WEIGHT, lane] = d2
    while tree.parent[unit] >= 0:
        unit, lane = divmod(tree.parent[unit], F64_LANES)
        longest = tree.extremes[unit, box_tree.WEIGHT, lane]
        tree.extremes[unit, box_tree.WEIGHT, lane] = max(longest, d2)


@kernel
def _relink(
    view: _View,
    nodes: Nodes,
    points: Clusters,
    asking: HostArray,
    gone: HostArray,
    power: float,
    out: HostArray,
) -> int:
    for i in gone:
        if view.place[i] >= 0:
            box_tree.remove(view.tree, view.place[i])
    for i in asking:
        nodes.d2[i] = 0.0  # They search for themselves, so the boxes need not draw others to them.
        if nodes.state[i] == CHANGED:
            _show(view, i)
        else:
            _set_radius(view.tree, view.place[i], 0.0)
    for i in asking:
        nodes.link[i], nodes.d2[i] = -1, math.inf
    count = 0
    for i in asking:
        count = _visit(view, nodes, points, i, power, out, count)
    for i in asking:
        _set_radius(view.tree, view.place[i], nodes.d2[i])
    for place in range(count):
        nodes.spot[out[place]] = -1
    return count
