"""Each cluster's few candidate neighbours, under lower bounds that outlive merges.

The Lance-Williams update rises with its arguments, so it turns bounds on the costs of two halves
into a bound on the cost of their union. The lists are a sparse matrix under that update, in which
a missing entry is the row's bound on all unlisted clusters. Bounds only choose which costs to
compute: no result depends on them.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.lance_williams import weighted_mean
from gpuclust._core.members import Members, Reduction
from gpuclust._core.search import Neighbors, Shortlist
from gpuclust._jit import ZERO, jitable, kernel
from gpuclust._linkage.pairwise.farthest_pair import (
    BoxedDendrogram,
    Stack,
    empty_stack,
    farthest_distance,
)
from gpuclust._linkage.pairwise.partition import Partition
from gpuclust._native.member_costs import Tile, empty_tile, fill_costs
from gpuclust._native.simd import (
    F64_LANES,
    as_unsigned,
    first_lane,
    load,
    minimum,
    reduce_min,
    splat,
)
from gpuclust._native.threads import in_ranges
from gpuclust._typing import HostArray

_ALL_LANES = (1 << F64_LANES) - 1


def no_candidates(count: int, places: int) -> Neighbors:
    """Return empty lists of a whole number of vectors. Unlike a search's, they are in no order."""
    lists = Shortlist(
        np.full((count, places), -1), np.full((count, places), math.inf), np.zeros(count)
    )
    return Neighbors(np.full(count, -1), np.zeros(count), lists)


def safety(reduction: Reduction) -> float:
    """Return a factor that shrinks a bound past any rounding in it, or in a cost."""
    return 1 - 1e-9 / min(reduction.degree, 1.0)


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
def _place_of_least(values: HostArray, sign: float) -> int:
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
                highest = _place_of_least(bounds, -1.0)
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


class _Costs(NamedTuple):
    """What one thread needs to compute the cost of a pair of clusters."""

    points: HostArray
    reduction: Reduction
    uses_boxes: bool
    boxes: BoxedDendrogram
    stack: Stack
    members: Members
    tile: Tile
    result: HostArray  # (1, 1)
    place: HostArray  # [0]


@kernel
def _verify(
    found: Neighbors,
    rows: HostArray,
    queries: HostArray,
    first_row: HostArray,
    costs: _Costs,
    shrink: float,
    untried: HostArray,
) -> None:
    lists = found.shortlist
    for position in range(len(rows)):
        row = rows[position]
        query = queries[position : position + 1]
        ids = lists.ids[row]
        bounds = lists.bounds[row]
        for place in range(len(bounds)):
            untried[place] = bounds[place]
        nearest = -1
        best = math.inf
        while True:
            place = _place_of_least(untried, 1.0)
            # Nothing above the bound on the unlisted can be proved, but one cost helps to prune.
            limit = math.inf if nearest < 0 else min(best, lists.lower_bound[row])
            if untried[place] == math.inf or untried[place] * shrink > limit:
                break
            untried[place] = math.inf
            other = ids[place]
            if costs.uses_boxes:
                cost = farthest_distance(
                    costs.boxes, query[0], other, costs.reduction, best, costs.stack
                )
            else:
                fill_costs(
                    costs.points,
                    costs.members,
                    query,
                    ids[place : place + 1],
                    costs.reduction,
                    costs.tile,
                    costs.result,
                    costs.place,
                    ZERO,
                )
                cost = costs.result[0, 0]
            bounds[place] = max(bounds[place], cost)
            if cost < best or (cost == best and first_row[other] < first_row[nearest]):
                nearest = other
                best = cost
        found.neighbor[row] = nearest if best < lists.lower_bound[row] * shrink else -1
        found.cost[row] = best


def verify(found: Neighbors, rows: HostArray, queries: HostArray, partition: Partition) -> None:
    """Give each query its nearest candidate, in ``found[rows]``, with ties to the lower first row.

    Where an unlisted cluster could still win, the neighbour is -1 and the cost is an upper bound.
    """
    points = partition.points
    n, d = points.shape
    if partition.uses_boxes:
        nothing = np.empty(0, np.int64)
        members = Members(nothing, np.empty(0), nothing, nothing)
        depth = int(partition.size[partition.live].max())
        work = 200 * len(queries) * math.sqrt(n / len(partition.live))
    else:
        members = partition.members
        depth = 0
        pairs = 2 * float(partition.size[queries].sum()) * n / len(partition.live)
        work = (128 * len(queries) + pairs) * (d + 32) / 32

    def task(start: int, stop: int) -> None:
        costs = _Costs(
            *(points, partition.reduction, partition.uses_boxes, partition.boxes),
            *(empty_stack(depth), members, empty_tile(d), np.empty((1, 1)), np.zeros(1, np.int64)),
        )
        some = slice(start, stop)
        untried = np.empty(found.shortlist.ids.shape[1])
        _verify(
            found,
            rows[some],
            queries[some],
            partition.first_row,
            costs,
            safety(partition.reduction),
            untried,
        )

    in_ranges(task, len(queries), work)
