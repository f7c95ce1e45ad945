"""Greedy merging of cluster features, in linear memory, with neighbours found in a box tree."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import Criterion
from gpuclust._core.dendrogram import Merges
from gpuclust._core.search import FEW_COLUMNS, SAFETY, Shortlist
from gpuclust._jit import NONE, jitable, kernel
from gpuclust._linkage.greedy.queue import (
    CLOCK,
    LIVE,
    ROOT,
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
from gpuclust._native.clusters import absorb, beats, exact_cost
from gpuclust._native.tree_search import TreeSearch, descend, new_tree_search
from gpuclust._neighbors.search import in_spatial_order, search, take_neighbors
from gpuclust._typing import HostArray


class Space(NamedTuple):
    """Clusters in a tree whose groups are their births, and what each last saw there."""

    clusters: Clusters
    criterion: Criterion
    tree: box_tree.Tree
    place: HostArray  # (m,) where each slot is in the tree
    shortlist: Shortlist
    listed_at: HostArray  # (m,) the clock when each shortlist was made
    state: TreeSearch


@kernel
def relist(space: Space, queue: Queue, slot: int) -> None:
    """Search the clusters older than this one."""
    clusters = space.clusters
    state = space.state
    ids, bounds, unlisted_bound = space.shortlist
    barred = queue.birth[slot], queue.counters[CLOCK]
    descend(space.tree, clusters, clusters, slot, space.criterion, barred, math.inf, state)
    k = len(state.ids)
    for place in range(ids.shape[1]):
        ids[slot, place] = state.ids[place] if place < k else -1
        bounds[slot, place] = state.costs[min(place, k - 1)] * SAFETY
    unlisted_bound[slot] = state.costs[k - 1] * SAFETY
    space.listed_at[slot] = queue.counters[CLOCK]
    enter(queue, slot, state.ids[0], state.costs[0])


@jitable
def _repair(space: Space, queue: Queue, slot: int) -> None:
    """Take a neighbour from the shortlist; failing that, wait at its lower bound; then search."""
    clusters = space.clusters
    ids, bounds, unlisted_bound = space.shortlist
    neighbor = NONE
    best = math.inf
    for place in range(ids.shape[1]):
        j = ids[slot, place]
        if bounds[slot, place] <= best and j >= 0 and 0 <= queue.birth[j] < space.listed_at[slot]:
            cost = exact_cost(clusters, slot, clusters, j, space.criterion, space.state.scratch)
            if beats(cost, j, best, neighbor, clusters.first_row):
                neighbor = j
                best = cost
    if best < unlisted_bound[slot]:
        enter(queue, slot, neighbor, best)
    elif queue.key[slot] < unlisted_bound[slot]:
        enter(queue, slot, NONE, unlisted_bound[slot])
    else:
        relist(space, queue, slot)


@kernel
def merge_down(space: Space, queue: Queue, target: int, steps: int) -> None:
    """Merge until ``target`` clusters are left, ``steps`` are taken, or the queue stalls."""
    clusters = space.clusters
    criterion = space.criterion
    for _ in range(steps):
        if queue.counters[LIVE] <= target or is_stalled(queue):
            return
        slot = queue.winners[ROOT]
        if is_fresh(queue, slot):
            kept, freed = record(queue, slot)
            absorb(clusters, kept, clusters, freed, criterion.placement, space.state.scratch)
            box_tree.remove(space.tree, space.place[freed])
            birth = queue.birth[kept]
            box_tree.put(space.tree, space.place[kept], clusters, kept, birth, criterion.cost)
            relist(space, queue, kept)
        else:
            _repair(space, queue, slot)


def merge_in_tree(clusters: Clusters, criterion: Criterion, target: int) -> Merges:
    """Merge clusters, in place, until ``target`` are left."""
    m, d = clusters.mean.shape
    side = in_spatial_order(clusters)
    place = np.empty(m, np.int64)
    place[side.ids] = np.arange(m)
    found = take_neighbors(search(side, side, criterion, 2 if d <= FEW_COLUMNS else 8), place)
    queue = new_queue(clusters.first_row, found.cost)
    tree = box_tree.build(side, criterion)
    space = Space(
        clusters, criterion, tree, place, found.shortlist, np.full(m, m), new_tree_search(d, 2)
    )
    while queue.counters[LIVE] > target:
        merge_down(space, queue, target, max(16, 10**9 // (m * d)))
        check_progress(queue, target)
        progress.pulse()
    return logged(queue)
