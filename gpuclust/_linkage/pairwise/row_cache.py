"""Greedy merging in a matrix that does not fit, with the result that the whole matrix would give.

The queue says which clusters merge next, so their rows are computed in batches just before they
are read, and those needed last make room. The row of a merged cluster is computed again by the
very Lance-Williams updates that first made it, so it comes back the same to the bit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from gpuclust import _progress as progress
from gpuclust._core.clusters import from_rows
from gpuclust._core.criteria import Criterion
from gpuclust._core.dendrogram import Merges
from gpuclust._jit import kernel
from gpuclust._linkage.greedy.matrix import (
    COSTS,
    Rows,
    blend_rows,
    catch_up,
    merge_down,
    new_rows,
    replay,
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
from gpuclust._native.pairwise import padded
from gpuclust._native.threads import aligned, in_ranges
from gpuclust._typing import HostArray

#: ``fill(slots, out, places)`` writes rows of the matrix, as it is before any merge, to the start
#: of ``out[places]``.
RowSource: TypeAlias = Callable[[HostArray, HostArray, HostArray], None]

FEWEST_ROWS = 16
_BATCH = 128  # rows


def merge_in_cache(
    fill: RowSource, weight: HostArray, bounds: HostArray, criterion: Criterion, capacity: int
) -> Merges:
    """Return all merges, holding ``capacity`` rows. ``bounds`` are under each slot's costs."""
    m = len(weight)
    clusters = from_rows(np.empty((m, 0)), weight)
    rows = new_rows(COSTS, criterion, clusters, aligned((capacity, padded(m)), np.float64))
    rows.row[:] = -1
    queue = new_queue(clusters.first_row, bounds)
    cache = _Cache(fill, rows, queue)
    while (live := queue.counters[LIVE]) > 1:
        missing = merge_down(rows, queue, 1, 10**8 // m + 1)
        check_progress(queue, 1)
        if missing >= 0:
            cache.fetch(missing)
        progress.advance(int(live - queue.counters[LIVE]))
    return logged(queue)


class _Tree(NamedTuple):
    """The merges so far. Nodes below ``m`` are the slots, and node ``m + step`` is a merge."""

    root: HostArray  # (m,) each slot's latest node
    children: HostArray  # (m, 2) by step: the node kept, and the node freed
    size: HostArray  # (2m,) leaves under each node
    #: (2m,) The step at which a node merges, and so the merges that its row reflects by then.
    merges_at: HostArray


class _Cache:
    """Chooses which rows the matrix holds, and computes them."""

    def __init__(self, fill: RowSource, rows: Rows, queue: Queue) -> None:
        m = len(queue.key)
        self.fill = fill
        self.rows = rows
        self.queue = queue
        self.batch = min(_BATCH, len(rows.matrix) // 4 + 2)
        self.tree = _Tree(
            np.arange(m),
            np.empty((m, 2), np.int64),
            np.ones(2 * m, np.int64),
            np.empty(2 * m, np.int64),
        )
        self.steps_in_tree = 0

    def fetch(self, missing: int) -> None:
        """Give a row to the slot that is missing one, and to those next in the queue."""
        rows = self.rows
        queue = self.queue
        m = len(queue.key)
        _grow(self.tree, logged(queue), self.steps_in_tree)
        self.steps_in_tree = int(queue.counters[LOGGED])
        sizes = self.tree.size[self.tree.root]
        slots = self._admit(missing, sizes)

        rows.matrix[rows.row[slots], m:] = math.inf
        leaves = slots[sizes[slots] == 1]
        self.fill(leaves, rows.matrix, rows.row[leaves])
        rows.replayed[leaves] = 0
        if len(leaves) < len(slots):
            self._rebuild(slots[sizes[slots] > 1])
        work = 2.0 * len(slots) * self.steps_in_tree
        in_ranges(lambda start, stop: catch_up(rows, queue, slots[start:stop]), len(slots), work)

    def _admit(self, missing: int, sizes: HostArray) -> HostArray:
        """Assign rows to the slots needed soonest, evicting those needed last; return the slots."""
        rows = self.rows
        capacity = len(rows.matrix)
        keys = self.queue.key.copy()
        keys[[missing, self.queue.winners[ROOT]]] = -np.inf
        absent = np.flatnonzero((rows.row < 0) & (self.queue.birth != DEAD))
        slots = _lowest(absent, keys[absent], self.batch)

        held = np.flatnonzero(rows.row >= 0)
        excess = len(held) + len(slots) - capacity
        if excess > 0:
            # Large clusters are expensive to compute again, and too few to fill half the cache.
            keys[sizes > 2 * len(sizes) / capacity] = -np.inf
            rows.row[_lowest(held, -keys[held], excess)] = -1
        used = np.zeros(capacity, bool)
        used[rows.row[rows.row >= 0]] = True
        rows.row[slots] = np.flatnonzero(~used)[: len(slots)]
        return slots

    def _rebuild(self, slots: HostArray) -> None:
        """Compute merged clusters' rows as they were when they formed, from their leaves."""
        m, width = len(self.queue.key), self.rows.matrix.shape[1]
        roots = self.tree.root[slots]
        self.tree.merges_at[roots] = -1
        nodes = np.empty(int((2 * self.tree.size[roots] - 1).sum()), np.int64)
        _list_in_postorder(self.tree, roots, np.empty(m, np.int64), nodes)
        leaf_places = np.flatnonzero(nodes < m)
        leaf_rows = aligned((self.batch, width), np.float64)
        stack = aligned((m.bit_length() + 1, width), np.float64)
        height = 0
        for part in np.split(nodes, leaf_places[self.batch :: self.batch]):
            leaves = part[part < m]
            leaf_rows[:, m:] = math.inf
            self.fill(leaves, leaf_rows, np.arange(len(leaves)))
            height = _evaluate(self.rows, self.queue, self.tree, part, leaf_rows, stack, height)


def _lowest(slots: HostArray, keys: HostArray, count: int) -> HostArray:
    return slots if len(slots) <= count else slots[np.argpartition(keys, count)[:count]]


@kernel
def _grow(tree: _Tree, merges: Merges, first_step: int) -> None:
    for step in range(first_step, len(merges.cost)):
        node = len(tree.root) + step
        kept = tree.root[merges.left[step]]
        freed = tree.root[merges.right[step]]
        tree.children[step, 0] = kept
        tree.children[step, 1] = freed
        tree.merges_at[kept] = step
        tree.merges_at[freed] = step
        tree.size[node] = tree.size[kept] + tree.size[freed]
        tree.root[merges.left[step]] = node


@kernel
def _list_in_postorder(tree: _Tree, roots: HostArray, pending: HostArray, nodes: HostArray) -> None:
    """List the nodes under the roots with the larger child first, so that few rows wait at once."""
    m = len(tree.root)
    place = len(nodes)
    for root in roots:
        pending[0] = root
        count = 1
        while count:
            count -= 1
            node = pending[count]
            place -= 1
            nodes[place] = node
            if node >= m:
                kept = tree.children[node - m, 0]
                freed = tree.children[node - m, 1]
                kept_first = tree.size[kept] >= tree.size[freed]
                pending[count] = kept if kept_first else freed
                pending[count + 1] = freed if kept_first else kept
                count += 2


@kernel
def _evaluate(
    rows: Rows,
    queue: Queue,
    tree: _Tree,
    nodes: HostArray,
    leaf_rows: HostArray,
    stack: HostArray,
    height: int,
) -> int:
    """Work through nodes in postorder on a stack of rows, and return its new height.

    A root, whose ``merges_at`` is -1, goes to its slot's row in the matrix.
    """
    m = len(tree.root)
    leaves = 0
    for node in nodes:
        if node < m:
            formed = 0
            row = stack[height]
            for j in range(len(row)):
                row[j] = leaf_rows[leaves, j]
            row[node] = math.inf
            leaves += 1
        else:
            step = node - m
            formed = step + 1
            height -= 2
            kept_first = tree.size[tree.children[step, 0]] >= tree.size[tree.children[step, 1]]
            kept_row = stack[height if kept_first else height + 1]
            freed_row = stack[height + 1 if kept_first else height]
            if tree.merges_at[node] < 0:
                slot = queue.log.left[step]
                blend_rows(rows, step, kept_row, freed_row, rows.matrix[rows.row[slot]])
                rows.replayed[slot] = formed
                continue
            blend_rows(rows, step, kept_row, freed_row, stack[height])
        replay(rows, queue, stack[height], formed, tree.merges_at[node])
        height += 1
    return height
