"""Greedy merging over the rows of a matrix, which need not all be in memory.

Writing a column costs a cache miss for every row, so columns are never written. A row is brought
up to date when it is read, by replaying the merges that it has missed: each update formula
needs only two entries of that same row.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust import _progress as progress
from gpuclust._algorithms.greedy.queue import (
    LIVE,
    LOGGED,
    Queue,
    enter,
    is_fresh,
    logged,
    new_queue,
    record,
    restart,
)
from gpuclust._backends.cpu.exact import absorb, exact_cost
from gpuclust._backends.cpu.lanes import (
    NARROW,
    at,
    first_lane,
    keep,
    larger,
    least,
    load,
    smaller,
    splat,
    store,
)
from gpuclust._jit import NONE, jitable, kernel
from gpuclust._model.clusters import Clusters
from gpuclust._model.criteria import (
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
from gpuclust._model.dendrogram import Merges
from gpuclust._model.lance_williams import centre_shift, share_of, weighted_mean
from gpuclust._typing import HostArray, Operand

#: What the entries are: a linkage's costs; ``d2`` between centres; or lower bounds on that
#: ``d2``, which only filter, while the clusters' features decide.
COSTS, CENTRES, BOUNDS = range(3)
BASE, EASE, WEIGHT = range(3)
SHARE, PULL = range(2)
_SLACK = 1e-12
_COLD = 1500  # slots, from which the matrix is not in cache


class Rows(NamedTuple):
    """Rows for some of ``m`` slots, in order of rank. An entry for a dead slot is infinite."""

    entries: int
    criterion: Criterion
    clusters: Clusters  # The means have no columns unless the entries are BOUNDS.
    matrix: HostArray  # (capacity, padded m)
    row: HostArray  # (m,) each slot's row in the matrix, or -1
    replayed: HostArray  # (m,) how many merges that row reflects
    steps: HostArray  # (m, 2) each merge's right-hand share, and how far it pulls d2 down
    terms: HostArray  # (3, padded m)
    births: HostArray  # (padded m,) as in the queue
    costs: HostArray  # (padded m,) scratch
    scratch: HostArray  # (d,)


def new_rows(entries: int, criterion: Criterion, clusters: Clusters, matrix: HostArray) -> Rows:
    """Return the state in which slot ``i`` has row ``i``."""
    (m, d), width = clusters.mean.shape, matrix.shape[1]
    slots = np.empty(m, np.int64), np.empty(m, np.int64), np.empty((m, 2))
    columns = np.ones((3, width)), np.arange(width), np.empty(width)
    rows = Rows(entries, criterion, clusters, matrix, *slots, *columns, np.empty(d))
    reread(rows)
    return rows


@kernel
def reread(rows: Rows) -> None:
    """Forget all merges, and take the clusters as they now stand."""
    table, (weight, _, _, sse, _) = rows.terms, rows.clusters
    for slot in range(len(weight)):
        rows.row[slot], rows.births[slot], rows.replayed[slot] = slot, slot, 0
        table[BASE, slot], table[EASE, slot] = terms(rows.criterion.cost, weight[slot], sse[slot])
        table[WEIGHT, slot] = weight[slot]


@jitable
def _blend(left: Operand, right: Operand, share: float, pull: float, scale: float) -> Operand:
    """Return the entry of a merged cluster. A ``scale`` under 1 keeps a bound from rounding up."""
    return weighted_mean(left, right, 1.0 - share, share) * scale - pull


@jitable
def _catch_up(rows: Rows, queue: Queue, slot: int) -> None:
    """Replay, in a slot's row, the merges since it was last read."""
    row, left, right = rows.matrix[rows.row[slot]], queue.log.left, queue.log.right
    scale = 1 - _SLACK if rows.entries == BOUNDS else 1.0
    farthest = rows.criterion.placement == COMPLETE
    if len(row) > _COLD and queue.counters[LOGGED] - rows.replayed[slot] > len(row) // 256:
        touched = splat(0.0)  # Memory gives a row in order far sooner than entry by entry.
        for j in range(0, len(row), NARROW):
            touched = larger(touched, load(row, (j,)))
        row[slot] = least(touched)
    for step in range(rows.replayed[slot], queue.counters[LOGGED]):
        a, b = at(left[at(step)]), at(right[at(step)])
        if farthest:
            row[a] = max(row[a], row[b])
        else:
            share, pull = rows.steps[at(step), SHARE], rows.steps[at(step), PULL]
            row[a] = _blend(row[a], row[b], share, pull, scale)
        row[b] = math.inf
    row[slot], rows.replayed[slot] = math.inf, queue.counters[LOGGED]


@jitable
def _cheapest(rows: Rows, slot: int, fresh: bool) -> tuple[int, float]:
    """Return the cheapest partner, and its cost, in a row that is up to date.

    In ``fresh`` rows, nothing has merged yet.
    """
    criterion, table, clusters = rows.criterion, rows.terms, rows.clusters
    row = rows.matrix[rows.row[slot]]
    # Where a merge can undercut, only older clusters count: they do not keep going stale.
    older_only = rows.entries != COSTS and criterion.cost not in REDUCIBLE
    costs, lowest, where = rows.costs, splat(math.inf), splat(0.0)
    stop = slot if fresh and older_only else len(row)
    for j in range(0, stop, NARROW):
        cost = load(row, (j,))
        if rows.entries != COSTS:
            if criterion.cost != DISTANCE:
                bases, eases = load(table, (BASE, j)), load(table, (EASE, j))
                d2 = larger(cost, 0.0) if rows.entries == BOUNDS else cost
                cost = pair_cost(d2, table[BASE, slot], table[EASE, slot], bases, eases)
                cost = finish(criterion.cost, cost, table[WEIGHT, slot] + load(table, (WEIGHT, j)))
            if older_only:
                cost = keep(load(rows.births, (j,)) < rows.births[slot], cost, math.inf)
            store(costs, (j,), cost)
        where, lowest = keep(lowest <= cost, where, j), smaller(lowest, cost)
    limit = least(lowest)
    if limit == math.inf:
        return NONE, limit
    unit = least(keep(lowest <= limit, where, math.inf))
    partner = int(unit) + first_lane((lowest <= limit) & (where <= unit))
    if rows.entries == BOUNDS:
        first, limit = (
            partner,
            exact_cost(clusters, slot, clusters, partner, criterion, rows.scratch),
        )
        for j in range(0, stop, NARROW):
            lanes = load(costs, (j,)) <= limit
            while lanes:
                other, lanes = j + first_lane(lanes), lanes & (lanes - 1)
                if other != first and (max(costs[other], 0.0), other) < (limit, partner):
                    exact = exact_cost(clusters, slot, clusters, other, criterion, rows.scratch)
                    if (exact, other) < (limit, partner):
                        partner, limit = other, exact
    return partner, limit


@kernel
def choose_all(rows: Rows, queue: Queue) -> None:
    """Start a queue afresh, with each slot's cheapest partner in its row."""
    for slot in range(len(queue.key)):
        rows.matrix[slot, slot] = math.inf
        queue.partner[slot], queue.key[slot] = _cheapest(rows, slot, True)
    restart(queue)


@jitable
def _join(rows: Rows, queue: Queue, slot: int) -> int:
    """Merge a cluster with its partner, in the row of the lower slot; return that slot."""
    clusters, criterion, table = rows.clusters, rows.criterion, rows.terms
    step, (kept, freed) = queue.counters[LOGGED], record(queue, slot)
    ours, theirs = rows.matrix[rows.row[kept]], rows.matrix[rows.row[freed]]
    share = share_of(criterion.placement, clusters.weight[freed], clusters.weight[kept])
    d2, scale = ours[freed] if rows.entries == CENTRES else 0.0, 1.0
    if rows.entries == BOUNDS:
        d2 = absorb(clusters, kept, clusters, freed, criterion.placement, rows.scratch)
        d2, scale = d2 * (1 + _SLACK), 1 - _SLACK
    else:
        sides = (
            clusters.weight[kept],
            clusters.sse[kept],
            clusters.weight[freed],
            clusters.sse[freed],
        )
        clusters.sse[kept] = merge_cost(INTRA, d2, sides[0], sides[1], sides[2], sides[3])
        clusters.weight[kept] += clusters.weight[freed]
    # A share of exactly 0 or 1 would turn an infinite entry into NaN.
    share = min(max(share, 1e-300), 1 - 2.0**-53)
    # No two entries bound the distance to a sum, so those are pulled down until they say nothing.
    pull = 1e290 if criterion.placement == SUM else centre_shift(share, d2)
    for j in range(0, len(ours) if rows.row[kept] >= 0 else 0, NARROW):
        left, right = load(ours, (j,)), load(theirs, (j,))
        if criterion.placement == COMPLETE:
            store(ours, (j,), larger(left, right))
        else:
            store(ours, (j,), _blend(left, right, share, pull, scale))
    rows.steps[step, SHARE], rows.steps[step, PULL] = share, pull
    weight = table[WEIGHT, kept] = clusters.weight[kept]
    table[BASE, kept], table[EASE, kept] = terms(criterion.cost, weight, clusters.sse[kept])
    rows.replayed[kept], rows.births[kept], rows.row[freed] = step + 1, queue.birth[kept], -1
    return kept


@kernel
def merge_down(rows: Rows, queue: Queue, target: int, steps: int) -> int:
    """Merge until ``target`` clusters are left, or ``steps`` entries have been taken.

    Returns a slot whose row is needed and missing, or else -1.
    """
    for _ in range(steps):
        if queue.counters[LIVE] <= target:
            break
        slot = queue.winners[1]
        if rows.row[slot] < 0:
            return int(slot)
        _catch_up(rows, queue, slot)
        if is_fresh(queue, slot):
            partner = queue.partner[slot]
            if rows.row[partner] < 0:
                return int(partner)
            _catch_up(rows, queue, partner)
            slot = _join(rows, queue, slot)
        partner, cost = _cheapest(rows, slot, False)
        enter(queue, slot, partner, cost)
    return -1


@kernel
def catch_up(rows: Rows, queue: Queue, slots: HostArray) -> None:
    """Bring the rows of some slots up to date."""
    for slot in slots:
        _catch_up(rows, queue, slot)


@kernel
def impose(rows: Rows, queue: Queue, given: Merges) -> None:
    """Make merges that were decided elsewhere. Either every slot has a row, or none has."""
    for step in range(len(given.cost)):
        kept, freed = given.left[step], given.right[step]
        if rows.row[kept] >= 0:
            _catch_up(rows, queue, kept)
            _catch_up(rows, queue, freed)
        enter(queue, kept, freed, 0.0)
        _join(rows, queue, kept)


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
    queue = new_queue(clusters.rank, np.full(len(matrix), -math.inf))
    if given is not None:
        impose(rows, queue, given)
    start = queue.counters[LOGGED]
    while queue.counters[LIVE] > target:
        merge_down(rows, queue, target, 10**8 // len(matrix) + 1)
        progress.pulse()
    return logged(queue).at(slice(start, None))
