"""Greedy merging of cluster features, in linear memory, with neighbours found in a box tree."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import Criterion
from gpuclust._core.dendrogram import Merges
from gpuclust._core.search import FEW_COLUMNS, SAFETY, Neighbors, PointSet, Shortlist
from gpuclust._jit import NONE, jitable, kernel
from gpuclust._linkage.greedy.queue import (
    CLOCK,
    LIVE,
    ROOT,
    SEARCHES,
    Queue,
    check_progress,
    enter,
    is_fresh,
    is_stalled,
    logged,
    new_queue,
    record,
)
from gpuclust._native import box_tree
from gpuclust._native.clusters import absorb, distance
from gpuclust._native.shortlists import cheapest_listed
from gpuclust._native.simd import F64_LANES
from gpuclust._native.tree_search import TreeSearch, descend, new_tree_search, reach, widen
from gpuclust._typing import HostArray

#: A tree goes slack as its clusters move and die, so it is rebuilt once this share is left.
SHRINK = 0.7
_PROBES = 16
_SECONDS_A_VALUE = 2e-10  # of a leaf
#: Searches for each cluster, past which they must be waiting on one another's neighbours.
_PATIENCE = 8


class Space(NamedTuple):
    """Clusters in a tree whose groups are their births, and what each last saw there."""

    clusters: Clusters
    criterion: Criterion
    tree: box_tree.Tree
    place: HostArray  # (m,) where each slot is in the tree
    shortlist: Shortlist
    listed_at: HostArray  # (m,) the clock when each shortlist was made
    state: TreeSearch


def start(side: PointSet, criterion: Criterion, found: Neighbors) -> tuple[Space, Queue]:
    """Return the state before any merge, from the clusters' spatial order and first search."""
    clusters = side.clusters
    m, d = clusters.mean.shape
    queue = new_queue(clusters.first_row, found.cost)
    # Ties go to the lowest slot. Were that the oldest too, all tied clusters would wait on it.
    queue.birth[:] = queue.birth[::-1]
    tree, place = tree_over(clusters, side.ids, criterion, queue)
    state = new_tree_search(d, 2)
    return Space(clusters, criterion, tree, place, found.shortlist, np.full(m, m), state), queue


def tree_over(
    clusters: Clusters, order: HostArray, criterion: Criterion, queue: Queue
) -> tuple[box_tree.Tree, HostArray]:
    """Return a tree over the slots in ``order``, and where each slot is in it."""
    place = np.empty(len(queue.key), np.int64)
    place[order] = np.arange(len(order))
    return box_tree.build(PointSet(clusters, order, queue.birth[order]), criterion), place


@jitable
def keep_list(space: Space, queue: Queue, slot: int, ids: HostArray, costs: HostArray) -> None:
    """Make the cheapest few of a cluster's costs, which are exact, its shortlist."""
    shortlist = space.shortlist
    k = len(ids)
    for place in range(shortlist.ids.shape[1]):
        shortlist.ids[slot, place] = ids[place] if place < k else -1
        shortlist.bounds[slot, place] = costs[min(place, k - 1)] * SAFETY
    shortlist.lower_bound[slot] = costs[k - 1] * SAFETY
    space.listed_at[slot] = queue.counters[CLOCK]


@kernel
def search_tree(space: Space, queue: Queue, slot: int, born_before: int, state: TreeSearch) -> None:
    """List in ``state`` a cluster's cheapest among those born before some time."""
    clusters = space.clusters
    barred = born_before, queue.counters[CLOCK]
    descend(space.tree, clusters, clusters, slot, space.criterion, barred, math.inf, state)
    queue.counters[SEARCHES] += 1


@kernel
def relist(space: Space, queue: Queue, slot: int) -> None:
    """Search the clusters older than this one."""
    state = space.state
    search_tree(space, queue, slot, queue.birth[slot], state)
    keep_list(space, queue, slot, state.ids, state.costs)
    enter(queue, slot, state.ids[0], state.costs[0])


@kernel
def repair(space: Space, queue: Queue, slot: int) -> bool:
    """Take a neighbour from the shortlist; failing that, wait at its lower bound.

    Return False if the cluster was waiting there already, so that only a search can help.
    """
    clusters = space.clusters
    ids = space.shortlist.ids[slot]
    bounds = space.shortlist.bounds[slot]
    lower_bound = space.shortlist.lower_bound[slot]
    for place in range(len(ids)):
        if ids[place] >= 0 and not 0 <= queue.birth[ids[place]] < space.listed_at[slot]:
            ids[place] = -1
    neighbor, best = cheapest_listed(
        clusters, slot, clusters, ids, bounds, space.criterion, space.state.scratch
    )
    if not best < lower_bound:
        if not queue.key[slot] < lower_bound:
            return False
        neighbor = NONE
        best = lower_bound
    enter(queue, slot, neighbor, best)
    return True


@kernel
def join(space: Space, queue: Queue, slot: int) -> tuple[int, int]:
    """Merge a cluster with its neighbour; return the slot kept and the slot freed."""
    clusters = space.clusters
    criterion = space.criterion
    kept, freed = record(queue, slot)
    absorb(clusters, kept, clusters, freed, criterion.placement, space.state.scratch)
    box_tree.remove(space.tree, space.place[freed])
    box_tree.put(space.tree, space.place[kept], clusters, kept, queue.birth[kept], criterion.cost)
    return kept, freed


@kernel
def _merge_down(space: Space, queue: Queue, target: int, steps: int) -> None:
    """Merge until ``target`` clusters are left, ``steps`` are taken, or the queue stalls."""
    for _ in range(steps):
        if queue.counters[LIVE] <= target or is_stalled(queue):
            return
        slot = queue.winners[ROOT]
        if is_fresh(queue, slot):
            kept, _ = join(space, queue, slot)
            relist(space, queue, kept)
        elif not repair(space, queue, slot):
            relist(space, queue, slot)


@kernel
def _leaves_within(space: Space, slot: int, other: int) -> int:
    """Count the leaves whose boxes are as near to a cluster as another cluster is."""
    clusters = space.clusters
    power = space.criterion.power
    d2 = distance(clusters, slot, clusters, other, power, space.state.scratch)
    widen(clusters.mean[slot], space.state.span)
    count = 0
    leaves = len(space.tree.ids) // F64_LANES
    for node in range(leaves, min(leaves + math.ceil(leaves / F64_LANES), len(space.tree.parent))):
        lanes = reach(space.tree, node, space.state.span, power) <= d2
        while lanes:
            lanes &= lanes - 1  # Clear the lowest bit.
            count += 1
    return count


def seconds_for_one_search(space: Space) -> float:
    """Estimate how long one search of the tree takes, before any merge."""
    m, d = space.clusters.mean.shape
    slots = np.arange(_PROBES) * m // _PROBES
    seconds = np.maximum(space.shortlist.ids[slots, 1], 0)
    leaves = [_leaves_within(space, *pair) for pair in zip(slots, seconds, strict=True)]
    return float(np.mean(leaves)) * F64_LANES * d * _SECONDS_A_VALUE


def steps_between_pauses(space: Space) -> int:
    """Return how many steps a kernel may take before it lets Ctrl-C and ``is_thrashing`` in."""
    m, d = space.clusters.mean.shape
    return max(16, min(m, 10**9 // (m * d)))


def is_thrashing(space: Space, queue: Queue) -> bool:
    """Say whether searches have been too many. In few columns, few can share a neighbour."""
    m, d = space.clusters.mean.shape
    return d > FEW_COLUMNS and bool(queue.counters[SEARCHES] > _PATIENCE * m)


def merge_in_tree(space: Space, queue: Queue, target: int) -> Merges:
    """Merge clusters, in place, until ``target`` are left or the searches are thrashing."""
    while queue.counters[LIVE] > target and not is_thrashing(space, queue):
        _merge_down(space, queue, target, steps_between_pauses(space))
        check_progress(queue, target)
        progress.pulse()
    return logged(queue)
