"""Complete, average and weighted linkage of rows, in any amount of memory.

The matrix is a cache. The queue says which clusters merge next, so their rows are computed in
batches just before they are read, and those needed last make room. A row that was dropped is
computed again from the cluster's members.
"""

import numpy as np

from gpuclust import _progress as progress
from gpuclust._backends.memory import allowance, require
from gpuclust._core.clusters import from_rows
from gpuclust._core.criteria import COMPLETE, Criterion
from gpuclust._core.dendrogram import Merges
from gpuclust._core.metrics import rooted
from gpuclust._core.search import SAFETY
from gpuclust._jit import kernel
from gpuclust._linkage.greedy.matrix import (
    COSTS,
    SHARE,
    Rows,
    catch_up,
    impose,
    merge_down,
    merge_in_matrix,
    new_rows,
)
from gpuclust._linkage.greedy.queue import (
    DEAD,
    LIVE,
    LOGGED,
    ROOT,
    Queue,
    check_progress,
    logged,
    new_queue,
)
from gpuclust._native.pairwise import as_columns, distance_matrix, distance_rows, padded
from gpuclust._native.threads import aligned, each
from gpuclust._neighbors.nearest import first_neighbors
from gpuclust._typing import HostArray

_SMALL = 3000  # rows
_WIDE = 96  # columns, from which symmetry saves more than the whole matrix costs
_BATCH, _STRIP, _FEWEST = 96, 32, 16  # rows
_SHARE_OF_FREE = 1 / 8


def merge_rows(
    points: HostArray,
    weight: HostArray,
    criterion: Criterion,
    degree: float,
    budget: int | None,
    given: Merges | None = None,
) -> Merges:
    """Return the merges after those ``given``. A distance is ``d2 ** (1 / degree)``."""
    n, d = points.shape
    clusters = from_rows(np.empty((n, 0)), weight.copy())
    row_bytes = 8 * padded(n)
    require(min(n, _FEWEST) * row_bytes, budget, f"This linkage of {n:,} rows")
    capacity = max(min(n, _FEWEST), allowance(n * row_bytes, budget, _SHARE_OF_FREE) // row_bytes)
    if capacity == n and (n <= _SMALL or d >= _WIDE):
        matrix = distance_matrix(points, criterion.power, degree)
        return merge_in_matrix(COSTS, criterion, clusters, matrix, given=given)

    rows = new_rows(COSTS, criterion, clusters, aligned((capacity, padded(n)), np.float64))
    rows.row[:] = -1
    d2 = first_neighbors(from_rows(points), criterion.power)[1]
    queue = new_queue(clusters.first_row, SAFETY * rooted(d2, degree))
    if given is not None:
        impose(rows, queue, given)
    cache = _Cache(points, degree, rows, queue)
    start = queue.counters[LOGGED]
    while (live := queue.counters[LIVE]) > 1:
        missing = merge_down(rows, queue, 1, 10**8 // n + 1)
        check_progress(queue, 1)
        if missing >= 0:
            cache.fetch(missing)
        progress.advance(int(live - queue.counters[LIVE]))
    return logged(queue).at(slice(start, None))


class _Cache:
    """Chooses which rows the matrix holds, and computes them."""

    def __init__(self, points: HostArray, degree: float, rows: Rows, queue: Queue) -> None:
        self.points = points
        self.columns = as_columns(points)
        self.degree = degree
        self.rows = rows
        self.queue = queue

    def fetch(self, missing: int) -> None:
        """Give a row to the slot that is missing one, and to those next in the queue."""
        n, d = self.points.shape
        owner = np.arange(n)
        share = np.ones(n)
        _trace(self.rows, self.queue, owner, share)
        slots = self._admit(missing, sizes=np.bincount(owner, minlength=n))

        members = np.flatnonzero(np.isin(owner, slots, kind="table"))
        members = members[np.argsort(owner[members], kind="stable")]
        # A task is about a strip of members, and never part of a cluster.
        cluster_starts = np.flatnonzero(np.diff(owner[members], prepend=-1))
        in_new_strip = np.flatnonzero(np.diff(cluster_starts // _STRIP)) + 1
        tasks = np.split(members, cluster_starts[in_new_strip])
        work = len(members) * n * (d + 32) / 32
        each(lambda task: self._compute(task, owner[task], share[task]), tasks, work)

    def _admit(self, missing: int, sizes: HostArray) -> HostArray:
        """Assign rows to the slots needed soonest, evicting those needed last; return the slots."""
        rows = self.rows
        capacity = len(rows.matrix)
        keys = self.queue.key.copy()
        keys[[missing, self.queue.winners[ROOT]]] = -np.inf
        absent = np.flatnonzero((rows.row < 0) & (self.queue.birth != DEAD))
        slots = _lowest(absent, keys[absent], min(_BATCH, capacity // 4 + 2))

        held = np.flatnonzero(rows.row >= 0)
        excess = len(held) + len(slots) - capacity
        if excess > 0:
            # Large clusters are expensive to compute again, and too few to fill half the cache.
            keys[sizes > 2 * len(sizes) / capacity] = -np.inf
            rows.row[_lowest(held, -keys[held], excess)] = -1
        used = np.zeros(capacity, bool)
        used[rows.row[rows.row >= 0]] = True
        rows.row[slots] = np.flatnonzero(~used)[: len(slots)]
        rows.replayed[slots] = 0
        return slots

    def _distances(self, members: HostArray, out: HostArray, places: HostArray) -> None:
        power = self.rows.criterion.power
        distance_rows(self.points, members, self.columns, 0, power, self.degree, out, places)

    def _compute(self, members: HostArray, owners: HostArray, shares: HostArray) -> None:
        rows = self.rows
        slots = np.unique(owners)
        places = rows.row[owners]
        if len(slots) == len(members):
            self._distances(members, rows.matrix, places)
        else:
            rows.matrix[rows.row[slots]] = 0.0
            strip = aligned((_STRIP, rows.matrix.shape[1]), np.float64)
            for start in range(0, len(members), _STRIP):
                some = slice(start, start + _STRIP)
                self._distances(members[some], strip, np.arange(_STRIP))
                _gather(rows, strip, places[some], shares[some])
        catch_up(rows, self.queue, slots)


def _lowest(slots: HostArray, keys: HostArray, count: int) -> HostArray:
    return slots if len(slots) <= count else slots[np.argpartition(keys, count)[:count]]


@kernel
def _trace(rows: Rows, queue: Queue, owner: HostArray, share: HostArray) -> None:
    """Find the cluster that holds each row, and the row's share in that cluster's average."""
    for step in range(queue.counters[LOGGED] - 1, -1, -1):
        kept = queue.log.left[step]
        freed = queue.log.right[step]
        part = rows.steps[step, SHARE]
        owner[freed] = owner[kept]
        share[freed] = max(share[kept] * part, 1e-300)
        share[kept] = max(share[kept] * (1 - part), 1e-300)


@kernel
def _gather(rows: Rows, strip: HostArray, places: HostArray, shares: HostArray) -> None:
    """Fold members' distances into their clusters' rows."""
    for member in range(len(places)):
        row = rows.matrix[places[member]]
        distances = strip[member]
        share = shares[member]
        if rows.criterion.placement == COMPLETE:
            for j in range(len(row)):
                row[j] = max(row[j], distances[j])
        else:
            for j in range(len(row)):
                row[j] += share * distances[j]
