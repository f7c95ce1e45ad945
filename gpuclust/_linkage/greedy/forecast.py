"""Guess which searches the next merges will need, so that they can be made together.

Each function adds anchors with empty lists. Guesses decide only how long a job takes.
"""

import math

from gpuclust._core.clusters import Clusters
from gpuclust._jit import NONE, ZERO, jitable, kernel
from gpuclust._linkage.greedy.prefetched import (
    ANCHORS,
    SHORT_LIST,
    Prefetched,
    add_anchor,
    adopt,
    is_full,
)
from gpuclust._linkage.greedy.queue import DEAD, Queue, is_fresh
from gpuclust._linkage.greedy.tree import Space, repair
from gpuclust._native.clusters import absorb, exact_cost
from gpuclust._typing import HostArray

_FAR_HEAVIER = 8  # times


@kernel
def anchor_stale(
    space: Space, queue: Queue, lists: Prefetched, slots: HostArray, horizon: float
) -> int:
    """Add an anchor for each cluster that would need a search before the ``horizon``.

    Their slots are moved to the front of ``slots``, and their number is returned.
    """
    count = 0
    for slot in slots:
        if not is_fresh(queue, slot):
            repair(space, queue, slot)
        if not is_fresh(queue, slot) and queue.key[slot] <= horizon and not is_full(lists):
            add_anchor(lists, space.clusters, slot, SHORT_LIST + ZERO)
            slots[count] = slot
            count += 1
    return count


@kernel
def adopt_all(space: Space, queue: Queue, lists: Prefetched, slots: HostArray) -> None:
    """Give each of some clusters the list of the anchor that has its position in ``slots``."""
    for anchor in range(len(slots)):
        adopt(space, queue, lists, slots[anchor], anchor, 0.0)


@kernel
def _partner(
    space: Space,
    queue: Queue,
    lists: Prefetched,
    clusters: Clusters,
    i: int,
    ids: HostArray,
    bounds: HostArray,
    earliest: float,
    horizon: float,
    taken_at: HostArray,
) -> tuple[int, float]:
    """Return the listed slot that cluster ``i`` could merge with first, and when; or -1.

    Time is told by the highest cost that the merges have reached. A far heavier cluster can take in
    any number of others, and needs no forecast for that: it keeps its own list.
    """
    partner = NONE
    best = horizon
    weight = space.clusters.weight
    far_heavier = max(lists.heavy, _FAR_HEAVIER * clusters.weight[i])
    for place in range(len(ids)):
        if bounds[place] > best:
            break
        j = ids[place]
        if j < 0 or queue.birth[j] == DEAD:
            continue
        free_until = math.inf if weight[j] >= far_heavier else taken_at[j]
        if free_until > earliest:
            cost = exact_cost(clusters, i, space.clusters, j, space.criterion, space.state.scratch)
            if cost < free_until and (cost < best or (cost == best and partner < 0)):
                partner = j
                best = cost
    if partner >= 0 and weight[partner] >= far_heavier:
        partner = NONE
    return partner, max(best, earliest)


@jitable
def _anchor_merger(space: Space, lists: Prefetched, clusters: Clusters, i: int, slot: int) -> int:
    """Add an anchor for cluster ``i`` merged with a slot, rounded as the merge itself would be."""
    ours = space.clusters
    placement = space.criterion.placement
    scratch = space.state.scratch
    if clusters.first_row[i] < ours.first_row[slot]:
        anchor = add_anchor(lists, clusters, i, SHORT_LIST + ZERO)
        absorb(lists.anchors, anchor, ours, slot, placement, scratch)
    else:
        anchor = add_anchor(lists, ours, slot, SHORT_LIST + ZERO)
        absorb(lists.anchors, anchor, clusters, i, placement, scratch)
    return anchor


@kernel
def anchor_pairs(
    space: Space,
    queue: Queue,
    lists: Prefetched,
    slots: HostArray,
    horizon: float,
    taken_at: HostArray,
    formed_at: HostArray,
) -> None:
    """Add an anchor for each of the disjoint pairs that some slots, cheapest first, would form.

    It writes when each slot would be taken into a merge, and when each anchor would be formed.
    """
    clusters = space.clusters
    for slot in slots:
        if taken_at[slot] < math.inf or is_full(lists):
            continue
        ids = space.shortlist.ids[slot]
        bounds = space.shortlist.bounds[slot]
        partner, time = _partner(
            space, queue, lists, clusters, slot, ids, bounds, 0.0, horizon, taken_at
        )
        if partner >= 0:
            anchor = _anchor_merger(space, lists, clusters, slot, partner)
            formed_at[anchor] = time
            for parent in (slot, partner):
                lists.anchor_of[parent] = anchor
                taken_at[parent] = time


@kernel
def anchor_chains(
    space: Space,
    queue: Queue,
    lists: Prefetched,
    first: int,
    horizon: float,
    taken_at: HostArray,
    formed_at: HostArray,
) -> None:
    """Add an anchor for the next merge of each anchor from ``first`` on, if it comes in time.

    In many columns a merged centre is nearer to everything, so one merge often sets off several.
    """
    anchors = lists.anchors
    for anchor in range(first, lists.counters[ANCHORS]):
        ids = lists.ids[lists.starts[anchor] : lists.starts[anchor + 1]]
        bounds = lists.bounds[lists.starts[anchor] : lists.starts[anchor + 1]]
        partner, time = _partner(
            space, queue, lists, anchors, anchor, ids, bounds, formed_at[anchor], horizon, taken_at
        )
        if partner >= 0 and not is_full(lists):
            following = _anchor_merger(space, lists, anchors, anchor, partner)
            lists.following[anchor] = following
            formed_at[following] = time
            taken_at[partner] = time
