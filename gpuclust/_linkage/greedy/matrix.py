"""Greedy merging over the rows of a matrix, which need not all be in memory.

Writing a column costs a cache miss for every row, so columns are never written. A row is brought
up to date when it is read, by replaying the merges that it has missed: each update formula
needs only two entries of that same row.

Where costs tie, many clusters wait on one neighbour, and each merge sends them all searching. So
once searches have been too many, each pair is given to its lower slot, as ``exhaustive`` explains.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import (
    COMPLETE,
    DISTANCE,
    INTRA,
    REDUCIBLE,
    SUM,
    Criterion,
    finish,
    merge_cost,
    pair_cost,
    terms,
)
from gpuclust._core.dendrogram import Merges
from gpuclust._core.lance_williams import centre_shift, share_of, weighted_mean
from gpuclust._jit import NONE, jitable, kernel
from gpuclust._linkage.greedy.queue import (
    DEAD,
    LIVE,
    LOGGED,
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
from gpuclust._native.clusters import absorb, exact_cost
from gpuclust._native.simd import (
    F64_LANES,
    as_unsigned,
    first_lane,
    load,
    maximum,
    minimum,
    reduce_min,
    select,
    splat,
    store,
)
from gpuclust._typing import HostArray, Operand

#: What the entries are: a linkage's costs; ``d2`` between centres; or lower bounds on that
#: ``d2``, which only filter, while the clusters' features decide.
COSTS, CENTRES, BOUNDS = range(3)
OFFSET, INVERSE_WEIGHT, WEIGHT = range(3)
SHARE, SHIFT = range(2)
_SLACK = 1e-12
_COLD = 1500  # slots, from which the matrix is not in cache
#: Searches for each slot that count as too many. Each costs more under bounds, which it verifies.
_PATIENCE, _PATIENCE_UNDER_BOUNDS = 16, 6


class Rows(NamedTuple):
    """Rows for some of ``m`` slots, in order of first row. An entry for a dead slot is infinite."""

    entries: int
    criterion: Criterion
    clusters: Clusters  # The means have no columns unless the entries are BOUNDS.
    matrix: HostArray  # (capacity, padded m)
    row: HostArray  # (m,) each slot's row in the matrix, or -1
    replayed: HostArray  # (m,) how many merges that row reflects
    steps: HostArray  # (m, 2) each merge's Lance-Williams terms: right-hand share and shift
    terms: HostArray  # (3, padded m)
    births: HostArray  # (padded m,) as in the queue; or falling, once pairs go by slot
    costs: HostArray  # (padded m,) scratch
    scratch: HostArray  # (d,)


def new_rows(entries: int, criterion: Criterion, clusters: Clusters, matrix: HostArray) -> Rows:
    """Return the state in which slot ``i`` has row ``i``."""
    m, d = clusters.mean.shape
    width = matrix.shape[1]
    rows = Rows(
        entries,
        criterion,
        clusters,
        matrix,
        row=np.empty(m, np.int64),
        replayed=np.empty(m, np.int64),
        steps=np.empty((m, 2)),
        terms=np.ones((3, width)),
        births=np.arange(width),
        costs=np.empty(width),
        scratch=np.empty(d),
    )
    reread(rows)
    return rows


@kernel
def reread(rows: Rows) -> None:
    """Forget all merges, and take the clusters as they now stand."""
    table = rows.terms
    weight = rows.clusters.weight
    sse = rows.clusters.sse
    for slot in range(len(weight)):
        rows.row[slot] = slot
        rows.births[slot] = slot
        rows.replayed[slot] = 0
        table[OFFSET, slot], table[INVERSE_WEIGHT, slot] = terms(
            rows.criterion.cost, weight[slot], sse[slot]
        )
        table[WEIGHT, slot] = weight[slot]


@jitable
def _blend(left: Operand, right: Operand, share: float, shift: float, scale: float) -> Operand:
    """Return the entry of a merged cluster. A ``scale`` under 1 keeps a bound from rounding up."""
    return weighted_mean(left, right, 1.0 - share, share) * scale - shift


@jitable
def _prefetch(row: HostArray, scratch: HostArray) -> None:
    """Pull a row into cache. Memory gives it in order far sooner than entry by entry."""
    touched = splat(0.0)
    for j in range(0, len(row), F64_LANES):
        touched = maximum(touched, load(row, (j,)))
    scratch[0] = reduce_min(
        touched
    )  # Never read, but without it the compiler would drop the loads.


@jitable
def replay(rows: Rows, queue: Queue, row: HostArray, first_step: int, stop_step: int) -> None:
    """Apply some of the logged merges to the entries of a row."""
    left = queue.log.left
    right = queue.log.right
    scale = 1 - _SLACK if rows.entries == BOUNDS else 1.0
    complete = rows.criterion.placement == COMPLETE
    for step in range(first_step, stop_step):
        kept = as_unsigned(left[as_unsigned(step)])
        freed = as_unsigned(right[as_unsigned(step)])
        if complete:
            row[kept] = max(row[kept], row[freed])
        else:
            share = rows.steps[as_unsigned(step), SHARE]
            shift = rows.steps[as_unsigned(step), SHIFT]
            row[kept] = _blend(row[kept], row[freed], share, shift, scale)
        row[freed] = math.inf


@jitable
def blend_rows(rows: Rows, step: int, kept: HostArray, freed: HostArray, out: HostArray) -> None:
    """Write the row of the cluster that a merge forms, from its two parts' rows."""
    share = rows.steps[step, SHARE]
    shift = rows.steps[step, SHIFT]
    scale = 1 - _SLACK if rows.entries == BOUNDS else 1.0
    for j in range(0, len(out), F64_LANES):
        left = load(kept, (j,))
        right = load(freed, (j,))
        if rows.criterion.placement == COMPLETE:
            store(out, (j,), maximum(left, right))
        else:
            store(out, (j,), _blend(left, right, share, shift, scale))


@jitable
def _catch_up(rows: Rows, queue: Queue, slot: int) -> None:
    """Replay, in a slot's row, the merges since it was last read."""
    row = rows.matrix[rows.row[slot]]
    missed = queue.counters[LOGGED] - rows.replayed[slot]
    if len(row) > _COLD and missed > len(row) // 256:
        _prefetch(row, rows.costs)
    replay(rows, queue, row, rows.replayed[slot], queue.counters[LOGGED])
    row[slot] = math.inf
    rows.replayed[slot] = queue.counters[LOGGED]


@jitable
def _nearest(rows: Rows, slot: int, fresh: bool, by_slot: bool) -> tuple[int, float]:
    """Return the nearest neighbour, and its cost, in a row that is up to date.

    In ``fresh`` rows, nothing has merged yet. ``by_slot``, only higher slots count. Ties go to the
    lower slot.
    """
    criterion = rows.criterion
    table = rows.terms
    row = rows.matrix[rows.row[slot]]
    # Where a merge can undercut, only older clusters count: they do not keep going stale.
    older_only = rows.entries != COSTS and (by_slot or criterion.cost not in REDUCIBLE)
    stop = slot if fresh and older_only else len(row)
    lowest = splat(math.inf)  # each lane's lowest cost
    where = splat(0.0)  # and the start of the vector in which it was seen
    for j in range(0, stop, F64_LANES):
        cost = load(row, (j,))
        if rows.entries != COSTS:
            if criterion.cost != DISTANCE:
                offsets = load(table, (OFFSET, j))
                inverse_weights = load(table, (INVERSE_WEIGHT, j))
                d2 = maximum(cost, 0.0) if rows.entries == BOUNDS else cost
                cost = pair_cost(
                    d2, table[OFFSET, slot], table[INVERSE_WEIGHT, slot], offsets, inverse_weights
                )
                cost = finish(criterion.cost, cost, table[WEIGHT, slot] + load(table, (WEIGHT, j)))
            if older_only:
                cost = select(load(rows.births, (j,)) < rows.births[slot], cost, math.inf)
            store(rows.costs, (j,), cost)
        # In this order of operands, a NaN never becomes the lowest.
        where = select(cost < lowest, splat(float(j)), where)
        lowest = minimum(cost, lowest)
    best = reduce_min(lowest)
    if best == math.inf:
        return NONE, best
    start = reduce_min(select(lowest <= best, where, math.inf))
    neighbor = int(start) + first_lane((lowest <= best) & (where <= start))
    if rows.entries == BOUNDS:
        return _verified(rows, slot, neighbor, stop)
    return neighbor, best


@jitable
def _verified(rows: Rows, slot: int, guess: int, stop: int) -> tuple[int, float]:
    """Return the nearest neighbour by exact cost, given lower bounds in ``rows.costs[:stop]``."""
    clusters = rows.clusters
    bounds = rows.costs
    neighbor = guess
    best = exact_cost(clusters, slot, clusters, guess, rows.criterion, rows.scratch)
    if not best < math.inf:  # Even dead slots would be candidates.
        return NONE, math.inf
    for j in range(0, stop, F64_LANES):
        candidates = load(bounds, (j,)) <= best  # a bit for each lane
        while candidates:
            other = j + first_lane(candidates)
            candidates &= candidates - 1  # Clear the lowest bit.
            if other != guess and (max(bounds[other], 0.0), other) < (best, neighbor):
                cost = exact_cost(clusters, slot, clusters, other, rows.criterion, rows.scratch)
                if (cost, other) < (best, neighbor):
                    neighbor = other
                    best = cost
    return neighbor, best


@kernel
def choose_all(rows: Rows, queue: Queue) -> None:
    """Start a queue afresh, with each slot's nearest neighbour in its row."""
    for slot in range(len(queue.key)):
        rows.matrix[slot, slot] = math.inf
        queue.neighbor[slot], queue.key[slot] = _nearest(rows, slot, True, False)
    restart(queue)


@jitable
def _join(rows: Rows, queue: Queue, slot: int) -> int:
    """Merge a cluster with its neighbour, in the row of the lower slot; return that slot."""
    clusters = rows.clusters
    criterion = rows.criterion
    weight = clusters.weight
    sse = clusters.sse
    step = queue.counters[LOGGED]
    kept, freed = record(queue, slot)
    kept_row = rows.matrix[rows.row[kept]]
    freed_row = rows.matrix[rows.row[freed]]
    share = share_of(criterion.placement, weight[freed], weight[kept])
    if rows.entries == BOUNDS:
        d2 = absorb(clusters, kept, clusters, freed, criterion.placement, rows.scratch)
        d2 *= 1 + _SLACK
    else:
        d2 = kept_row[freed] if rows.entries == CENTRES else 0.0
        sse[kept] = merge_cost(INTRA, d2, weight[kept], sse[kept], weight[freed], sse[freed])
        weight[kept] += weight[freed]
    # A share of exactly 0 or 1 would turn an infinite entry into NaN.
    share = min(max(share, 1e-300), 1 - 2.0**-53)
    # No two entries bound the distance to a sum, so those are shifted down until they say nothing.
    shift = 1e290 if criterion.placement == SUM else centre_shift(share, d2)
    rows.steps[step, SHARE] = share
    rows.steps[step, SHIFT] = shift
    blend_rows(rows, step, kept_row, freed_row, kept_row)
    rows.terms[WEIGHT, kept] = weight[kept]
    rows.terms[OFFSET, kept], rows.terms[INVERSE_WEIGHT, kept] = terms(
        criterion.cost, weight[kept], sse[kept]
    )
    rows.replayed[kept] = step + 1
    rows.row[freed] = -1
    return kept


@kernel
def _give_pairs_to_lower_slots(rows: Rows, queue: Queue) -> None:
    """Make each slot count as younger than the higher ones, and have it search again."""
    for slot in range(len(queue.key)):
        rows.births[slot] = -slot
        if queue.birth[slot] != DEAD:
            enter(queue, slot, NONE, -math.inf)


@kernel
def _offer_below(rows: Rows, queue: Queue, slot: int) -> None:
    """Give the lower slots their costs with a new cluster."""
    clusters = rows.clusters
    weight = clusters.weight
    sse = clusters.sse
    row = rows.matrix[rows.row[slot]]
    for lower in range(slot):
        if queue.birth[lower] == DEAD:
            continue
        cost = merge_cost(
            rows.criterion.cost, row[lower], weight[lower], sse[lower], weight[slot], sse[slot]
        )
        if rows.entries == BOUNDS and (cost <= queue.key[lower] or row[lower] < 0):
            cost = exact_cost(clusters, lower, clusters, slot, rows.criterion, rows.scratch)
        offer(queue, lower, slot, cost)


@kernel
def merge_down(rows: Rows, queue: Queue, target: int, steps: int) -> int:
    """Merge until ``target`` clusters are left, ``steps`` are taken, or the queue stalls.

    Returns a slot whose row is needed and missing, or else -1.
    """
    patience = len(queue.key) * (_PATIENCE_UNDER_BOUNDS if rows.entries == BOUNDS else _PATIENCE)
    for _ in range(steps):
        if queue.counters[LIVE] <= target or is_stalled(queue):
            break
        slot = queue.winners[ROOT]
        if rows.row[slot] < 0:
            return int(slot)
        by_slot = rows.entries != COSTS and queue.counters[SEARCHES] >= patience
        _catch_up(rows, queue, slot)
        if is_fresh(queue, slot):
            neighbor = queue.neighbor[slot]
            if rows.row[neighbor] < 0:
                return int(neighbor)
            _catch_up(rows, queue, neighbor)
            slot = _join(rows, queue, slot)
            if by_slot:
                _offer_below(rows, queue, slot)
            else:
                rows.births[slot] = queue.birth[slot]
        neighbor, cost = _nearest(rows, slot, False, by_slot)
        enter(queue, slot, neighbor, cost)
        queue.counters[SEARCHES] += 1
        if rows.entries != COSTS and queue.counters[SEARCHES] == patience:
            _give_pairs_to_lower_slots(rows, queue)
    return -1


@kernel
def catch_up(rows: Rows, queue: Queue, slots: HostArray) -> None:
    """Bring the rows of some slots up to date."""
    for slot in slots:
        _catch_up(rows, queue, slot)


@kernel
def impose(rows: Rows, queue: Queue, given: Merges) -> None:
    """Make merges that were decided elsewhere."""
    for step in range(len(given.cost)):
        kept = given.left[step]
        freed = given.right[step]
        _catch_up(rows, queue, kept)
        _catch_up(rows, queue, freed)
        enter(queue, kept, freed, 0.0)
        _join(rows, queue, kept)
        rows.births[kept] = queue.birth[kept]


def merge_in_matrix(
    entries: int,
    criterion: Criterion,
    clusters: Clusters,
    matrix: HostArray,
    target: int = 1,
    given: Merges | None = None,
) -> Merges:
    """Return the merges, after those ``given``, that leave ``target``. Uses up a square matrix."""
    rows = new_rows(entries, criterion, clusters, matrix)
    queue = new_queue(clusters.first_row, np.full(len(matrix), -math.inf))
    if given is not None:
        impose(rows, queue, given)
    start = queue.counters[LOGGED]
    while queue.counters[LIVE] > target:
        merge_down(rows, queue, target, 10**8 // len(matrix) + 1)
        check_progress(queue, target)
        progress.pulse()
    return logged(queue).at(slice(start, None))
