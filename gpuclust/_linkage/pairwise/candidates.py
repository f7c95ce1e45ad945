"""Each cluster's few candidate neighbours, under lower bounds that outlive merges.

The Lance-Williams update rises with its arguments, so it turns bounds on the costs of two halves
into a bound on the cost of their union. The lists are a sparse matrix under that update, in which
a missing entry is the row's bound on all unlisted clusters. Bounds only choose which costs to
compute: no result depends on them.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.transfer import to_host
from gpuclust._core.lance_williams import weighted_mean
from gpuclust._core.search import Neighbors, Shortlist
from gpuclust._jit import jitable, kernel
from gpuclust._linkage.pairwise.partition import Partition
from gpuclust._native.simd import (
    F64_LANES,
    as_unsigned,
    first_lane,
    load,
    minimum,
    reduce_min,
    splat,
)
from gpuclust._native.threads import aligned, in_ranges
from gpuclust._typing import HostArray

_ALL_LANES = (1 << F64_LANES) - 1


def empty_candidates(count: int, places: int) -> Neighbors:
    """Return room for lists of whole vectors. Unlike a search's, they are in no order."""
    shape = count, places
    lists = Shortlist(aligned(shape, np.int64), aligned(shape, np.float64), np.empty(count))
    return Neighbors(np.full(count, -1), np.zeros(count), lists)


@jitable
def _as_distance(d2: float, degree: float) -> float:
    d2 = max(d2, 0.0)
    if degree == 2:
        return math.sqrt(d2)
    return d2 if degree == 1 else float(d2 ** (1 / degree))


@kernel
def _store(
    lists: Shortlist, rows: HostArray, fresh: Shortlist, degree: float, start: int, stop: int
) -> None:
    places = lists.ids.shape[1]
    k = fresh.ids.shape[1]
    for i in range(start, stop):
        ids = lists.ids[rows[i]]
        bounds = lists.bounds[rows[i]]
        for place in range(places):
            ids[place] = fresh.ids[i, place] if place < k else -1
            bounds[place] = math.inf
            if ids[place] >= 0:
                bounds[place] = _as_distance(fresh.bounds[i, place], degree)
        unlisted = fresh.lower_bound[i]
        for place in range(places, k):
            unlisted = min(unlisted, fresh.bounds[i, place])
        lists.lower_bound[rows[i]] = _as_distance(unlisted, degree)


def store_lists(lists: Shortlist, rows: HostArray, fresh: Shortlist, degree: float = 1.0) -> None:
    """Replace ``lists[rows]`` by the start of new lists, whose bounds are to the ``degree``."""
    fresh = Shortlist(*(np.ascontiguousarray(to_host(part)) for part in fresh))
    work = 4 * len(rows) * lists.ids.shape[1]
    in_ranges(lambda *span: _store(lists, rows, fresh, degree, *span), len(rows), work)


class _Round(NamedTuple):
    """A round of disjoint merges, by cluster."""

    mate: HostArray  # the cluster that it merges with, or -1
    share: HostArray
    first_row: HostArray
    complete: bool


@jitable
def _place_of(ids: HostArray, cluster: int) -> int:
    """Return where a list has a cluster, or -1."""
    for first in range(0, len(ids), F64_LANES):
        lanes = (load(ids, (first,)) != cluster) ^ _ALL_LANES
        if lanes:
            return int(first + first_lane(lanes))
    return -1


@jitable
def place_of_least(values: HostArray, sign: float) -> int:
    """Return where ``sign * values`` is least."""
    lowest = splat(math.inf)
    for first in range(0, len(values), F64_LANES):
        lowest = minimum(load(values, (first,)) * sign, lowest)
    value = reduce_min(lowest)
    for first in range(0, len(values), F64_LANES):
        lanes = load(values, (first,)) * sign <= value
        if lanes:
            return int(first + first_lane(lanes))
    return 0


@jitable
def _take_bound(lists: Shortlist, i: int, cluster: int) -> float:
    """Return a list's bound on a cluster, and strike that cluster off."""
    place = _place_of(lists.ids[as_unsigned(i)], cluster)
    if place < 0:
        return float(lists.lower_bound[as_unsigned(i)])
    bound = lists.bounds[as_unsigned(i), as_unsigned(place)]
    lists.ids[as_unsigned(i), as_unsigned(place)] = -1
    lists.bounds[as_unsigned(i), as_unsigned(place)] = math.inf
    return float(bound)


@jitable
def _updated(merging: _Round, cluster: int, bound: float, mate_bound: float) -> float:
    """Return the bound for the union of a cluster and its mate."""
    if merging.complete:
        return max(bound, mate_bound)
    mate = merging.mate[as_unsigned(cluster)]
    return float(
        weighted_mean(
            bound, mate_bound, merging.share[as_unsigned(cluster)], merging.share[as_unsigned(mate)]
        )
    )


@jitable
def _merge_columns(lists: Shortlist, i: int, merging: _Round) -> None:
    """Replace the clusters on a list that merge by their unions."""
    ids = lists.ids[as_unsigned(i)]
    bounds = lists.bounds[as_unsigned(i)]
    for place in range(len(ids)):
        listed = ids[place]
        mate = merging.mate[as_unsigned(listed)] if listed >= 0 else -1
        if mate == i:
            ids[place] = -1
            bounds[place] = math.inf
        elif mate >= 0:
            bounds[place] = _updated(merging, listed, bounds[place], _take_bound(lists, i, mate))
            ids[place] = (
                listed
                if merging.first_row[as_unsigned(listed)] < merging.first_row[as_unsigned(mate)]
                else mate
            )


@jitable
def _merge_lists(lists: Shortlist, kept: int, absorbed: int, merging: _Round) -> None:
    """Give a union the lowest bounds of its halves' lists."""
    ids = lists.ids[as_unsigned(kept)]
    bounds = lists.bounds[as_unsigned(kept)]
    for place in range(len(ids)):
        if ids[place] >= 0:
            theirs = _take_bound(lists, absorbed, ids[place])
            bounds[place] = _updated(merging, kept, bounds[place], theirs)
    unlisted = _updated(merging, kept, lists.lower_bound[kept], lists.lower_bound[absorbed])
    for source in range(len(ids)):
        if lists.ids[absorbed, source] >= 0:
            bound = _updated(merging, kept, lists.lower_bound[kept], lists.bounds[absorbed, source])
            if bound < unlisted:
                highest = place_of_least(bounds, -1.0)
                unlisted = min(unlisted, max(bound, bounds[highest]))
                if bound < bounds[highest]:
                    ids[highest] = lists.ids[absorbed, source]
                    bounds[highest] = bound
    lists.lower_bound[kept] = unlisted


@kernel
def _update_lists(lists: Shortlist, clusters: HostArray, merging: _Round) -> None:
    for i in clusters:
        _merge_columns(lists, i, merging)
        mate = merging.mate[i]
        if mate >= 0:
            _merge_columns(lists, mate, merging)
            _merge_lists(lists, i, mate, merging)


def update_lists(lists: Shortlist, partition: Partition, mate: HostArray) -> None:
    """Follow the round of merges that the partition has just made."""
    merging = _Round(mate, partition.share, partition.first_row, partition.reduction.complete)
    live = partition.live
    in_ranges(
        lambda start, stop: _update_lists(lists, live[start:stop], merging),
        len(live),
        6 * len(live) * lists.ids.shape[1],
    )
