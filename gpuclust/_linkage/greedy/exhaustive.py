"""Greedy merging with no filter, for clusters whose costs tie: Müllner's generic algorithm.

Here a pair belongs to its lower slot, and not to the younger cluster. Tied clusters then do not
all wait on the same neighbour: one that is repaired either merges at once, or gets a higher key.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends.memory import allowance
from gpuclust._backends.transfer import to_host
from gpuclust._core.arrays import full, is_sparse
from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import SUM, Criterion
from gpuclust._core.dendrogram import Merges
from gpuclust._core.search import FEW_COLUMNS
from gpuclust._jit import NONE, jitable, kernel
from gpuclust._linkage.greedy.queue import (
    DEAD,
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
    offer,
    record,
    restart,
)
from gpuclust._linkage.greedy.table import (
    Scratch,
    Table,
    compare,
    compare_with_all,
    discard,
    empty_table,
    lay_out_query,
    new_scratch,
    put,
)
from gpuclust._native.clusters import absorb, column_cost
from gpuclust._native.simd import F64_LANES, as_unsigned
from gpuclust._native.threads import in_ranges
from gpuclust._neighbors.search import pair_costs
from gpuclust._typing import Array, HostArray

_WORTH_A_PROBE = 2e6  # columns of all pairs
_PROBES = 3
_SHORTLIST = 48  # places, more than any filter keeps
_TIED_SHARE = 1 / 64
_TOLERANCE = 1e-9  # No filter tells costs apart that are closer.
_WORTH_STORING = 16  # columns, above which a cost takes longer to compute than to fetch
_CACHED_COLUMNS = 2048  # of sixteen lanes, that stay in cache
_BAND = 32  # clusters that share each trip of a unit through the cache


class Scan(NamedTuple):
    """Clusters in order of first row, and their costs."""

    clusters: Clusters
    criterion: Criterion
    table: Table
    matrix: HostArray  # (m, padded m) costs above the diagonal; or no rows, to compute them anew
    by_place: HostArray  # (padded m,) scratch for one cluster's costs
    by_slot: HostArray  # the same
    scratch: Scratch


def is_tied(clusters: Clusters, ids: Array, criterion: Criterion) -> bool:
    """Say whether so many costs tie, among ``clusters[ids]``, that filters would settle nothing.

    It reads exact costs only, so every backend gives the same answer. Sparse clusters never
    count as tied, since they cannot be merged exhaustively.
    """
    m = ids.shape[0]
    d = clusters.mean.shape[1]
    # In few columns only copies can tie in such numbers, and only sums keep their copies.
    if m * m * (d + 16) < _WORTH_A_PROBE or (d <= FEW_COLUMNS and criterion.placement != SUM):
        return False
    if is_sparse(clusters.mean):
        return False
    rank = min(_SHORTLIST, m - 1)
    for probe in range(_PROBES):
        queries = full(m, 0, ids) + ids[(2 * probe + 1) * m // (2 * _PROBES)]
        costs = to_host(pair_costs(clusters, queries, clusters, ids, criterion))
        last_listed = np.partition(costs, rank)[rank]
        within_reach = np.count_nonzero(costs <= last_listed * (1 + _TOLERANCE))
        if within_reach <= _SHORTLIST + _TIED_SHARE * m:
            return False
    return True


@kernel
def _fill(scan: Scan) -> None:
    for slot in range(len(scan.clusters.weight)):
        put(scan.table, scan.clusters, slot, scan.criterion.cost)


@jitable
def _nearest_above(queue: Queue, slot: int, costs: HostArray) -> tuple[int, float]:
    """Return the cheapest live slot above this one, and its cost. Ties go to the lower."""
    neighbor = NONE
    best = math.inf
    for other in range(slot + 1, len(queue.key)):
        if costs[as_unsigned(other)] < best and queue.birth[other] != DEAD:
            neighbor = other
            best = costs[other]
    return neighbor, best


@kernel
def _choose_band(
    scan: Scan,
    queue: Queue,
    start: int,
    stop: int,
    scratch: Scratch,
    queries: HostArray,
    costs: HostArray,
) -> None:
    """Find the first neighbours of some slots, and leave their costs in the rows of ``costs``."""
    clusters = scan.clusters
    criterion = scan.criterion
    table = scan.table
    m = len(queue.key)
    for slot in range(start, stop):
        lay_out_query(table, clusters, slot, queries[slot - start])
    step = F64_LANES * max(1, _CACHED_COLUMNS // len(scratch.row))
    for first in range(start // F64_LANES * F64_LANES, m, step):
        last = min(first + step, m)
        for slot in range(start, stop):
            query = queries[slot - start]
            row = costs[slot - start]
            compare(table, first, last, clusters, slot, query, criterion, scratch, row)
    for slot in range(start, stop):
        queue.neighbor[slot], queue.key[slot] = _nearest_above(queue, slot, costs[slot - start])


@jitable
def _compute_costs(scan: Scan, queue: Queue, slot: int, costs: HostArray) -> None:
    """Write a cluster's cost with every live slot."""
    table = scan.table
    compare_with_all(table, scan.clusters, slot, scan.criterion, scan.scratch, scan.by_place)
    for place in range(table.size[0]):
        costs[as_unsigned(table.slots[place])] = scan.by_place[place]
    queue.counters[SEARCHES] += 1


@jitable
def _offer_below(scan: Scan, queue: Queue, slot: int, costs: HostArray) -> None:
    """Give the lower slots their costs with a new cluster."""
    for lower in range(slot):
        if queue.birth[lower] != DEAD:
            if len(scan.matrix):
                scan.matrix[lower, slot] = costs[lower]
            offer(queue, lower, slot, costs[lower])


@kernel
def _merge_down(scan: Scan, queue: Queue, target: int, steps: int) -> None:
    """Merge until ``target`` clusters are left, ``steps`` are taken, or the queue stalls."""
    clusters = scan.clusters
    criterion = scan.criterion
    is_stored = len(scan.matrix) > 0
    for _ in range(steps):
        if queue.counters[LIVE] <= target or is_stalled(queue):
            return
        slot = queue.winners[ROOT]
        costs = scan.matrix[slot] if is_stored else scan.by_slot
        merges = is_fresh(queue, slot)
        if merges:
            _, freed = record(queue, slot)
            absorb(clusters, slot, clusters, freed, criterion.placement, scan.scratch.row)
            discard(scan.table, clusters, freed, criterion.cost)
            put(scan.table, clusters, slot, criterion.cost)
        if merges or not is_stored:
            _compute_costs(scan, queue, slot, costs)
        if merges:
            _offer_below(scan, queue, slot, costs)
        neighbor, cost = _nearest_above(queue, slot, costs)
        enter(queue, slot, neighbor, cost)


def merge_exhaustively(
    clusters: Clusters, criterion: Criterion, target: int, budget: int | None = None
) -> Merges:
    """Merge host clusters, in place, until ``target`` are left. The merges name places."""
    m, d = clusters.mean.shape
    table = empty_table(m, clusters)
    width = len(table.slots)
    is_stored = d > _WORTH_STORING and allowance(8 * m * width, budget, 0.25) == 8 * m * width
    matrix = np.empty((m if is_stored else 0, width))
    scan = Scan(
        clusters, criterion, table, matrix, np.empty(width), np.empty(width), new_scratch(d)
    )
    _fill(scan)
    queue = new_queue(clusters.first_row, np.zeros(m))

    def choose(start: int, stop: int) -> None:
        scratch = new_scratch(d)
        queries = np.empty((_BAND, *scratch.query.shape))
        for first in range(start, stop, _BAND):
            last = min(first + _BAND, stop)
            costs = matrix[first:last] if is_stored else np.empty((_BAND, width))
            _choose_band(scan, queue, first, last, scratch, queries, costs)

    row_work = m * (d * column_cost(criterion.power) + 16) // 8
    in_ranges(choose, m, m * row_work / 4, _BAND)
    restart(queue)
    while queue.counters[LIVE] > target:
        _merge_down(scan, queue, target, 10**8 // row_work + 1)
        check_progress(queue, target)
        progress.pulse()
    return logged(queue)
