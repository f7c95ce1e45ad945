"""Greedy merging whose searches are made in batches, on the device that holds the clusters.

The host keeps the queue and makes every merge. Before each batch of merges it forecasts the
searches that they will need (``forecast``), has the index make them together, and then merges on
the lists that come back (``prefetched``).
"""

import math

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends import backend_of
from gpuclust._backends.interface import Index
from gpuclust._backends.transfer import asarray_like, is_on_host, to_host
from gpuclust._core.arrays import arange, full
from gpuclust._core.clusters import Clusters, section
from gpuclust._core.dendrogram import Merges
from gpuclust._core.search import PointSet
from gpuclust._linkage.greedy import forecast
from gpuclust._linkage.greedy.prefetched import (
    ANCHORS,
    LONG_LIST,
    SHORT_LIST,
    Prefetched,
    add_anchor,
    adopt,
    begin_batch,
    is_full,
    merge_down,
    new_prefetched,
)
from gpuclust._linkage.greedy.queue import (
    DEAD,
    LIVE,
    ROOT,
    SEARCHES,
    Queue,
    check_progress,
    is_fresh,
    logged,
)
from gpuclust._linkage.greedy.tree import (
    SHRINK,
    Space,
    is_thrashing,
    relist,
    steps_between_pauses,
    tree_over,
)
from gpuclust._neighbors.search import in_spatial_order, search_index, take_points
from gpuclust._typing import HostArray

# A batch looks at the lowest keys: a share of the live clusters, within limits. Its recent
# clusters are compared directly, which is what keeps it from being larger.
_FEWEST, _SHARE, _MOST = 64, 1 / 12, 4096
_WORTH_A_TREE = 200  # searches on the host
_SAMPLE = 128  # clusters
_DEEPEST = 8  # merges that are forecast for one cluster
_WORTH_A_SEARCH = 9  # anchors


class Searcher:
    """An index over the clusters, on any device, that follows the host's merges."""

    def __init__(self, index: Index, space: Space, queue: Queue, host_seconds: float) -> None:
        self.index = index
        self.host_seconds = host_seconds  # for one search of the box tree, before any merge
        self.host = space.clusters
        self.queue = queue
        self.like = index.targets.ids
        self.is_live = full(len(queue.key), True, self.like)
        self.seen = 0  # merges
        self.queries = 0

    def catch_up(self) -> None:
        """Send the device what the merges since the last call have changed."""
        merges = logged(self.queue).at(slice(self.seen, None))
        if len(merges.cost) == 0:
            return
        self.seen += len(merges.cost)
        backend = backend_of(self.like)
        slots = np.unique(merges.left[self.queue.birth[merges.left] != DEAD])
        changed = asarray_like(slots, self.like)
        removed = asarray_like(merges.right, self.like)
        clusters = self.index.targets.clusters
        if not is_on_host(self.like):
            pairs = zip(clusters, self.host, strict=True)
            clusters = Clusters(
                *(backend.put(old, changed, asarray_like(new[slots], old)) for old, new in pairs)
            )
        self.is_live = backend.put(self.is_live, removed, full(len(merges.cost), False, removed))
        (ids,) = backend.select(self.is_live)
        index = self.index.after_merges(PointSet(clusters, ids, ids), changed, removed)
        if index is not self.index:
            # An index chooses its filters by its first queries. Anchors would mislead it: they
            # come a few at a time, and lie close to the clusters that they are made from.
            sample = arange(_SAMPLE, ids) * ids.shape[0] // _SAMPLE
            index.filters(take_points(index.targets, sample), None)
        self.index = index

    def fill(self, lists: Prefetched, first: int) -> None:
        """Search for the anchors from ``first`` on, whose lists are of one length."""
        stop = int(lists.counters[ANCHORS])
        if first == stop:
            return
        anchors = section(lists.anchors, slice(first, stop))
        order = in_spatial_order(anchors).ids
        queries = PointSet(
            Clusters(*(asarray_like(part, self.like) for part in anchors)),
            asarray_like(order, self.like),
            # Any cluster may adopt a list, so none is left off it.
            full(len(order), len(self.queue.key), self.like),
        )
        k = int(lists.starts[first + 1] - lists.starts[first])
        found = search_index(self.index, queries, k).shortlist
        places = slice(lists.starts[first], lists.starts[stop])
        lists.ids[places].reshape(-1, k)[order] = to_host(found.ids)
        lists.bounds[places].reshape(-1, k)[order] = to_host(found.bounds)
        lists.lower_bound[first + order] = to_host(found.lower_bound)
        self.queue.counters[SEARCHES] += len(order)
        self.queries += len(order)


def merge_in_batches(
    space: Space, queue: Queue, index: Index, host_seconds: float, target: int
) -> Merges:
    """Merge clusters, in place, until ``target`` are left or the searches are thrashing.

    The index is over the same clusters: on the host the very arrays, and elsewhere a copy.
    """
    searcher = Searcher(index, space, queue, host_seconds)
    in_tree = len(queue.key)
    on_host_before = 0  # searches, when the tree was built
    largest = _largest_batch(queue)
    lists = new_prefetched(space, anchors=4 * largest, recent=2 * largest)
    size = _FEWEST
    while queue.counters[LIVE] > target and not is_thrashing(space, queue):
        on_host = queue.counters[SEARCHES] - searcher.queries
        if queue.counters[LIVE] < SHRINK * in_tree and on_host > on_host_before + _WORTH_A_TREE:
            on_host_before = on_host
            order = in_spatial_order(space.clusters, np.flatnonzero(queue.birth != DEAD)).ids
            tree, place = tree_over(space.clusters, order, space.criterion, queue)
            space = space._replace(tree=tree, place=place)
            in_tree = len(order)
        searcher.catch_up()
        begin_batch(lists, queue)
        horizon = _prefetch(space, queue, lists, searcher, size)
        _merge_up_to(space, queue, lists, searcher, target, horizon)
        # A batch that is cut short has forecast merges in vain.
        size = size // 2 if is_full(lists) else size * 2
        size = max(_FEWEST, min(size, _largest_batch(queue)))
    return logged(queue)


def _largest_batch(queue: Queue) -> int:
    return max(_FEWEST, min(int(_SHARE * queue.counters[LIVE]), _MOST))


def _lowest(queue: Queue, size: int) -> HostArray:
    """Return up to ``size`` slots with the lowest finite keys, in order."""
    slots = np.flatnonzero(queue.key < math.inf)
    if len(slots) > size:
        slots = slots[np.argpartition(queue.key[slots], size)[:size]]
    return slots[np.argsort(queue.key[slots])]


def _prefetch(
    space: Space, queue: Queue, lists: Prefetched, searcher: Searcher, size: int
) -> float:
    """Make the lists that the ``size`` lowest keys should need; return the highest of those."""
    slots = _lowest(queue, size)
    horizon = float(queue.key[slots].max(initial=0.0))
    stale = slots.copy()
    stale = stale[: forecast.anchor_stale(space, queue, lists, stale, horizon)]
    searcher.fill(lists, 0)
    forecast.adopt_all(space, queue, lists, stale)

    taken_at = np.full(len(queue.key), math.inf)
    formed_at = np.empty(len(lists.lower_bound))
    first = len(stale)
    slots = slots[np.argsort(queue.key[slots])]
    forecast.anchor_pairs(space, queue, lists, slots, horizon, taken_at, formed_at)
    for depth in range(1, _DEEPEST + 1):
        searcher.fill(lists, first)
        stop = int(lists.counters[ANCHORS])
        if stop - first < _WORTH_A_SEARCH or depth == _DEEPEST:
            break
        forecast.anchor_chains(space, queue, lists, first, horizon, taken_at, formed_at)
        first = stop
    return horizon


def _merge_up_to(
    space: Space, queue: Queue, lists: Prefetched, searcher: Searcher, target: int, horizon: float
) -> None:
    """Merge until the keys pass the horizon, or the batch has no more room."""
    steps = steps_between_pauses(space)
    on_host = searcher.host_seconds * queue.counters[LIVE] / len(queue.key)
    searches_here = bool(on_host < searcher.index.seconds_for_one_query())
    while queue.counters[LIVE] > target and not is_thrashing(space, queue):
        check_progress(queue, target)
        if queue.key[queue.winners[ROOT]] > horizon or is_full(lists):
            return
        slot = merge_down(space, queue, lists, target, horizon, steps, searches_here)
        if slot >= 0:
            _search_index(space, queue, lists, searcher, slot)
        progress.pulse()


def _search_index(
    space: Space, queue: Queue, lists: Prefetched, searcher: Searcher, slot: int
) -> None:
    """Search for one cluster that no forecast provided for. The host settles any ties."""
    is_heavy = space.clusters.weight[slot] >= lists.heavy
    anchor = add_anchor(lists, space.clusters, slot, LONG_LIST if is_heavy else SHORT_LIST)
    searcher.catch_up()
    searcher.fill(lists, anchor)
    lists.anchor_of[slot] = anchor
    adopt(space, queue, lists, slot, anchor, 0.0)
    if not is_fresh(queue, slot):
        relist(space, queue, slot)
