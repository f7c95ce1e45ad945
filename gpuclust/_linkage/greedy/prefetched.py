"""Shortlists that are made before the clusters that will use them, and the loop that uses them.

Each list belongs to an *anchor*: a copy of a cluster, or of what a forecast merge would give. A
cluster equal to the anchor takes the list as it is. Under the plain distance, one that is near the
anchor takes it too, with every bound lowered by how far apart they are. So a heavy cluster that
takes in one row after another needs a search only now and then.

Lists cover the clusters that have not changed since the batch began. The others are *recent*, and
are compared directly. A wrong forecast costs a search, and never changes a result.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.clusters import Clusters, empty_clusters
from gpuclust._core.criteria import DIRECTION, DISTANCE, MEAN
from gpuclust._core.search import SAFETY
from gpuclust._jit import NONE, jitable, kernel
from gpuclust._linkage.greedy.queue import (
    CLOCK,
    LIVE,
    ROOT,
    Queue,
    enter,
    is_fresh,
    is_stalled,
)
from gpuclust._linkage.greedy.table import (
    Scratch,
    Table,
    clear,
    compare_with_all,
    discard,
    empty_table,
    new_scratch,
    put,
)
from gpuclust._linkage.greedy.tree import Space, join, keep_list, relist, repair, search_tree
from gpuclust._native.clusters import copy_cluster, distance, exact_cost
from gpuclust._native.shortlists import enlist
from gpuclust._native.tree_search import TreeSearch, new_tree_search
from gpuclust._typing import HostArray

#: Places in the list of an anchor: most have the first, and a heavy cluster the second.
SHORT_LIST, LONG_LIST = 16, 256
ANCHORS, PLACES, BATCH_CLOCK = range(3)
_KEPT = 4  # places in the shortlist that a cluster draws from an anchor's
_HEAVY = 32  # times the typical weight, from which one more row moves a centre little
_RESIDUAL_ROUNDING = 2.0**-100  # of a coordinate: the most that a difference of residuals loses


class Prefetched(NamedTuple):
    """Room for ``p`` anchors and their lists, for a batch of merges among ``m`` slots."""

    anchors: Clusters
    starts: HostArray  # (p + 1,) where each anchor's list begins in the next two
    ids: HostArray
    bounds: HostArray
    lower_bound: HostArray  # (p,)
    following: HostArray  # (p,) the anchor forecast for one merge later, or -1
    anchor_of: HostArray  # (m,) the first anchor that a slot's next merge may match, or -1
    counters: HostArray  # the anchors and places in use, and the clock when the batch began
    heavy: float  # the weight from which a cluster gets a long list
    recent: Table
    recent_costs: HostArray
    scratch: Scratch
    best: TreeSearch  # of ``_KEPT`` places
    long: TreeSearch  # of ``LONG_LIST`` places


def new_prefetched(space: Space, anchors: int, recent: int) -> Prefetched:
    """Return room for some anchors, and some recent clusters."""
    m, d = space.clusters.mean.shape
    criterion = space.criterion
    moves_little = criterion.cost == DISTANCE and criterion.placement in (MEAN, DIRECTION)
    places = anchors * SHORT_LIST + 64 * LONG_LIST
    table = empty_table(recent, space.clusters)
    return Prefetched(
        empty_clusters(anchors, d),
        starts=np.zeros(anchors + 1, np.int64),
        ids=np.empty(places, np.int64),
        bounds=np.empty(places),
        lower_bound=np.empty(anchors),
        following=np.empty(anchors, np.int64),
        anchor_of=np.empty(m, np.int64),
        counters=np.zeros(3, np.int64),
        heavy=_HEAVY * float(np.median(space.clusters.weight)) if moves_little else math.inf,
        recent=table,
        recent_costs=np.empty(len(table.slots)),
        scratch=new_scratch(d),
        best=new_tree_search(d, _KEPT),
        long=new_tree_search(d, LONG_LIST),
    )


def begin_batch(lists: Prefetched, queue: Queue) -> None:
    """Drop every list, and count no cluster as recent."""
    clear(lists.recent)
    lists.anchor_of[:] = -1
    lists.counters[:] = 0, 0, queue.counters[CLOCK]


@jitable
def is_full(lists: Prefetched) -> bool:
    """Say whether another anchor, or another recent cluster, might not fit."""
    return bool(
        lists.counters[ANCHORS] == len(lists.lower_bound)
        or lists.counters[PLACES] + LONG_LIST > len(lists.ids)
        or lists.recent.size[0] == len(lists.recent.slots)
    )


@kernel
def add_anchor(lists: Prefetched, clusters: Clusters, i: int, places: int) -> int:
    """Add a copy of a cluster, with room for a list that is yet to be filled; return its number."""
    anchor = lists.counters[ANCHORS]
    copy_cluster(lists.anchors, anchor, clusters, i)
    lists.anchors.first_row[anchor] = clusters.first_row[i]
    lists.following[anchor] = -1
    lists.counters[ANCHORS] += 1
    lists.counters[PLACES] += places
    lists.starts[anchor + 1] = lists.counters[PLACES]
    return int(anchor)


@kernel
def _shift(space: Space, lists: Prefetched, slot: int, anchor: int) -> float:
    """Return how far a cluster is from an anchor, at most; infinity if the list says nothing."""
    clusters = space.clusters
    anchors = lists.anchors
    d2 = distance(clusters, slot, anchors, anchor, 2.0, lists.scratch.row)
    if space.criterion.cost != DISTANCE:
        same_weight = clusters.weight[slot] == anchors.weight[anchor]
        same_sse = clusters.sse[slot] == anchors.sse[anchor]
        return 0.0 if d2 == 0 and same_weight and same_sse else math.inf
    if d2 == 0:
        return 0.0
    size = 0.0
    for value in clusters.mean[slot]:
        size += abs(value)
    return math.sqrt(d2) / SAFETY + size * _RESIDUAL_ROUNDING


@jitable
def _lowered(bound: float, shift: float) -> float:
    """Turn a bound on ``d2`` from an anchor into one from a cluster, by the triangle inequality."""
    if shift == 0:
        return bound
    gap = max(math.sqrt(max(bound, 0.0)) * SAFETY - shift, 0.0)
    return gap * gap


@kernel
def adopt(
    space: Space, queue: Queue, lists: Prefetched, slot: int, anchor: int, shift: float
) -> None:
    """Give a cluster its shortlist and neighbour, or else a lower bound, from an anchor's list."""
    clusters = space.clusters
    criterion = space.criterion
    ids = lists.best.ids
    costs = lists.best.costs
    # No cost above this could be proved the best.
    lower_bound = _lowered(lists.lower_bound[anchor], shift)
    for place in range(_KEPT):
        ids[place] = -1
        costs[place] = lower_bound

    for place in range(lists.starts[anchor], lists.starts[anchor + 1]):
        if _lowered(lists.bounds[place], shift) > costs[_KEPT - 1]:
            break
        j = lists.ids[place]
        if j >= 0 and j != slot and 0 <= queue.birth[j] < lists.counters[BATCH_CLOCK]:
            cost = exact_cost(clusters, slot, clusters, j, criterion, lists.scratch.row)
            enlist(ids, costs, j, cost, clusters.first_row)

    recent = lists.recent
    if queue.birth[slot] >= lists.counters[BATCH_CLOCK]:  # Only older clusters count.
        compare_with_all(recent, clusters, slot, criterion, lists.scratch, lists.recent_costs)
        for place in range(recent.size[0]):
            cost = lists.recent_costs[place]
            j = recent.slots[place]
            if cost <= costs[_KEPT - 1] and queue.birth[j] < queue.birth[slot]:
                enlist(ids, costs, j, cost, clusters.first_row)

    keep_list(space, queue, slot, ids, costs)
    if costs[0] < lower_bound:
        enter(queue, slot, ids[0], costs[0])
    else:
        enter(queue, slot, NONE, space.shortlist.lower_bound[slot])


@jitable
def _inherit(space: Space, queue: Queue, lists: Prefetched, kept: int, freed: int) -> bool:
    """Let a new cluster adopt the nearest of its parents' anchors; say whether there was one."""
    nearest = NONE
    least = math.inf
    for parent in (kept, freed):
        anchor = lists.anchor_of[parent]
        while anchor >= 0 and least > 0:
            shift = _shift(space, lists, kept, anchor)
            if shift < least:
                nearest = anchor
                least = shift
            anchor = lists.following[anchor]
    lists.anchor_of[kept] = nearest
    if nearest < 0:
        return False
    adopt(space, queue, lists, kept, nearest, least)
    return True


@kernel
def search_on_host(space: Space, queue: Queue, lists: Prefetched, slot: int) -> None:
    """Search the box tree for one cluster. A heavy one becomes an anchor, with a long list."""
    if space.clusters.weight[slot] >= lists.heavy and not is_full(lists):
        long = lists.long
        search_tree(space, queue, slot, lists.counters[BATCH_CLOCK], long)
        anchor = add_anchor(lists, space.clusters, slot, len(long.ids))
        for place in range(len(long.ids)):
            lists.ids[lists.starts[anchor] + place] = long.ids[place]
            lists.bounds[lists.starts[anchor] + place] = long.costs[place] * SAFETY
        lists.lower_bound[anchor] = long.costs[len(long.ids) - 1] * SAFETY
        lists.anchor_of[slot] = anchor
        adopt(space, queue, lists, slot, anchor, 0.0)
        if is_fresh(queue, slot):
            return
    relist(space, queue, slot)


@kernel
def merge_down(
    space: Space,
    queue: Queue,
    lists: Prefetched,
    target: int,
    horizon: float,
    steps: int,
    searches_here: bool,
) -> int:
    """Merge until ``target`` are left, keys pass the ``horizon``, or room or ``steps`` run out.

    Unless it ``searches_here``, it also stops for a cluster that needs a search, and returns its
    slot. Otherwise it returns -1.
    """
    clusters = space.clusters
    cost = space.criterion.cost
    for _ in range(steps):
        slot = queue.winners[ROOT]
        if queue.counters[LIVE] <= target or is_stalled(queue):
            break
        if queue.key[slot] > horizon or is_full(lists):
            break
        if is_fresh(queue, slot):
            slot, freed = join(space, queue, slot)
            discard(lists.recent, clusters, freed, cost)
            put(lists.recent, clusters, slot, cost)
            if _inherit(space, queue, lists, slot, freed):
                continue
        elif repair(space, queue, slot):
            continue
        if not searches_here:
            return int(slot)
        search_on_host(space, queue, lists, slot)
    return -1
