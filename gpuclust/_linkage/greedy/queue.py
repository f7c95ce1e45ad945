"""Each cluster's nearest neighbour, in a tournament tree that is repaired lazily.

The invariant: every pair of live clusters costs at least the key of the younger one. A new
cluster searches all the others, so a merge has no need to touch anyone else's entry. An entry
whose neighbour has since merged is stale; it is repaired only if it reaches the top.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.dendrogram import Merges, empty_merges
from gpuclust._jit import NONE, jitable, kernel
from gpuclust._native.simd import as_unsigned
from gpuclust._typing import HostArray

DEAD = -1
ROOT = 1  # of the tournament tree: it holds the slot with the lowest key
CLOCK, LIVE, LOGGED, SEARCHES = range(4)
OVERFLOW = "The cost of a merge is infinite or NaN in float64. Rescale the data or the weights."


class Queue(NamedTuple):
    """The state of ``m`` slots. A merged cluster takes the slot of lower first row."""

    first_row: HostArray  # (m,) as in the clusters
    key: HostArray  # (m,) the cost to the neighbour, or a lower bound if there is none
    neighbor: HostArray  # (m,) or -1
    seen: HostArray  # (m,) the neighbour's birth when it was chosen
    birth: HostArray  # (m,) the clock when the cluster was made, or DEAD
    winners: HostArray  # (2m,) the tournament tree; slot i is the leaf m + i
    counters: HostArray  # the clock, live clusters, merges logged, and searches of one cluster
    log: Merges


def new_queue(first_row: HostArray, keys: HostArray) -> Queue:
    """Return a queue of live clusters whose neighbours are unknown, but cost at least ``keys``."""
    m = len(keys)
    queue = Queue(
        first_row,
        keys,
        neighbor=np.full(m, -1),
        seen=np.empty(m, np.int64),
        birth=np.empty(m, np.int64),
        winners=np.empty(2 * m, np.int64),
        counters=np.empty(4, np.int64),
        log=empty_merges(m),
    )
    restart(queue)
    return queue


@jitable
def _first_rows(queue: Queue, slot: int) -> tuple[int, int]:
    """Return an entry's place among equal keys. One with no neighbour yet goes first."""
    neighbor = queue.neighbor[slot]
    own = queue.first_row[slot]
    other = queue.first_row[neighbor] if neighbor >= 0 else -1
    return min(own, other), max(own, other)


@jitable
def _winner(queue: Queue, a: int, b: int) -> int:
    """Return the slot with the lower key; of equal keys, the one with the lower first rows."""
    key_a = queue.key[as_unsigned(a)]
    key_b = queue.key[as_unsigned(b)]
    if (key_a != key_b) | (key_a == math.inf):
        # This is `a if key_a <= key_b else b`, without a branch that could not be predicted.
        all_ones_if_a = -int(key_a <= key_b)
        return b ^ ((a ^ b) & all_ones_if_a)
    return a if _first_rows(queue, a) <= _first_rows(queue, b) else b


@kernel
def restart(queue: Queue) -> None:
    """Make every slot live, with the neighbour and the key that it has."""
    m = len(queue.key)
    queue.counters[CLOCK] = m
    queue.counters[LIVE] = m
    queue.counters[LOGGED] = 0
    queue.counters[SEARCHES] = 0
    for slot in range(m):
        queue.winners[m + slot] = slot
        queue.birth[slot] = slot
        queue.seen[slot] = queue.neighbor[slot]
    for node in range(m - 1, 0, -1):
        queue.winners[node] = _winner(queue, queue.winners[2 * node], queue.winners[2 * node + 1])


@jitable
def enter(queue: Queue, slot: int, neighbor: int, key: float) -> None:
    """Set a cluster's neighbour and key."""
    queue.key[slot] = key if key < math.inf else math.inf  # NaN would break the ordering.
    queue.neighbor[slot] = neighbor
    queue.seen[slot] = queue.birth[neighbor]
    node = len(queue.key) + slot
    winner = slot
    while node > ROOT:
        sibling = node ^ 1
        winner = _winner(queue, winner, queue.winners[sibling])
        node //= 2
        queue.winners[node] = winner


@jitable
def is_fresh(queue: Queue, slot: int) -> bool:
    """Say whether a cluster's entry is a pair that can merge now."""
    neighbor = queue.neighbor[slot]
    return bool(neighbor >= 0 and queue.birth[neighbor] == queue.seen[slot])


@jitable
def offer(queue: Queue, slot: int, other: int, cost: float) -> None:
    """Make another cluster the neighbour, if it wins. Slots stand in order of first row."""
    key = queue.key[slot]
    if cost < key or (cost == key and other < queue.neighbor[slot] and is_fresh(queue, slot)):
        enter(queue, slot, other, cost)


@jitable
def record(queue: Queue, slot: int) -> tuple[int, int]:
    """Log the merge of a cluster with its neighbour; return the slot kept and the slot freed."""
    kept = slot
    freed = queue.neighbor[slot]
    if queue.first_row[freed] < queue.first_row[kept]:
        kept, freed = freed, kept
    step = queue.counters[LOGGED]
    queue.log.left[step] = kept
    queue.log.right[step] = freed
    queue.log.cost[step] = queue.key[slot]
    queue.birth[kept] = queue.counters[CLOCK]
    queue.birth[freed] = DEAD
    queue.counters[CLOCK] += 1
    queue.counters[LOGGED] += 1
    queue.counters[LIVE] -= 1
    enter(queue, freed, NONE, math.inf)
    return kept, freed


@jitable
def is_stalled(queue: Queue) -> bool:
    """Say whether no pair of live clusters has a finite cost."""
    return not queue.key[queue.winners[ROOT]] < math.inf


def check_progress(queue: Queue, target: int) -> None:
    """Refuse to go on if more than ``target`` clusters are left, and no pair can merge."""
    if queue.counters[LIVE] > target and is_stalled(queue):
        raise ValueError(OVERFLOW)


def logged(queue: Queue) -> Merges:
    """Return the merges so far."""
    return queue.log.at(slice(queue.counters[LOGGED]))
