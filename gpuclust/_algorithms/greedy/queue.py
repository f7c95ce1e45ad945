"""Each cluster's best partner, in a tournament that is repaired lazily.

The invariant: every pair of live clusters costs at least the key of the younger one. A new
cluster searches all the others, so a merge has no need to touch anyone else's entry. An entry
whose partner has since merged is stale; it is repaired only if it reaches the top.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._backends.cpu.lanes import at
from gpuclust._jit import NONE, jitable, kernel
from gpuclust._model.dendrogram import Merges, empty_merges
from gpuclust._typing import HostArray

DEAD = -1
CLOCK, LIVE, LOGGED = range(3)


class Queue(NamedTuple):
    """The state of ``m`` slots. A merged cluster takes the slot of lower rank."""

    rank: HostArray  # (m,) as in the clusters
    key: HostArray  # (m,) the cost to the partner, or a lower bound if there is none
    partner: HostArray  # (m,) or -1
    seen: HostArray  # (m,) the partner's birth when it was chosen
    birth: HostArray  # (m,) the clock when the cluster was made, or DEAD
    winners: HostArray  # (2m,) a binary tournament, with the champion at 1
    counters: HostArray  # the clock, the live clusters and the merges logged
    log: Merges


def new_queue(rank: HostArray, keys: HostArray) -> Queue:
    """Return a queue of live clusters whose partners are unknown, but cost at least ``keys``."""
    m = len(keys)
    seen, birth, winners, counters = (np.empty(n, np.int64) for n in (m, m, 2 * m, 3))
    queue = Queue(rank, keys, np.full(m, -1), seen, birth, winners, counters, empty_merges(m))
    restart(queue)
    return queue


@jitable
def _ranks(queue: Queue, slot: int) -> tuple[int, int]:
    """Return an entry's place among equal keys. One with no partner yet goes first."""
    own, other = (
        queue.rank[slot],
        queue.rank[queue.partner[slot]] if queue.partner[slot] >= 0 else -1,
    )
    return min(own, other), max(own, other)


@jitable
def _winner(queue: Queue, a: int, b: int) -> int:
    ours, theirs = queue.key[at(a)], queue.key[at(b)]
    if (ours != theirs) | (ours == math.inf):
        return b ^ ((a ^ b) & -int(ours <= theirs))  # A branch here could not be predicted.
    return a if _ranks(queue, a) <= _ranks(queue, b) else b


@kernel
def restart(queue: Queue) -> None:
    """Make every slot live, with the partner and the key that it has."""
    m = len(queue.key)
    queue.counters[CLOCK], queue.counters[LIVE], queue.counters[LOGGED] = m, m, 0
    for slot in range(m):
        queue.winners[m + slot] = queue.birth[slot] = slot
        queue.seen[slot] = queue.partner[slot]
    for node in range(m - 1, 0, -1):
        queue.winners[node] = _winner(queue, queue.winners[2 * node], queue.winners[2 * node + 1])


@jitable
def enter(queue: Queue, slot: int, partner: int, key: float) -> None:
    """Set a cluster's partner and key."""
    queue.key[slot], queue.partner[slot] = key, partner
    queue.seen[slot] = queue.birth[partner]
    node, champion = len(queue.key) + slot, slot
    while node > 1:
        champion = _winner(queue, champion, queue.winners[node ^ 1])
        node //= 2
        queue.winners[node] = champion


@jitable
def is_fresh(queue: Queue, slot: int) -> bool:
    """Say whether a cluster's entry is a pair that can merge now."""
    partner = queue.partner[slot]
    return bool(partner >= 0 and queue.birth[partner] == queue.seen[slot])


@jitable
def record(queue: Queue, slot: int) -> tuple[int, int]:
    """Log the merge of a cluster with its partner; return the slot kept and the slot freed."""
    kept, freed = slot, queue.partner[slot]
    if queue.rank[freed] < queue.rank[kept]:
        kept, freed = freed, kept
    step, log = queue.counters[LOGGED], queue.log
    log.left[step], log.right[step], log.cost[step] = kept, freed, queue.key[slot]
    queue.birth[kept], queue.birth[freed] = queue.counters[CLOCK], DEAD
    queue.counters[CLOCK] += 1
    queue.counters[LOGGED] += 1
    queue.counters[LIVE] -= 1
    enter(queue, freed, NONE, math.inf)
    return kept, freed


def logged(queue: Queue) -> Merges:
    """Return the merges so far."""
    return queue.log.at(slice(queue.counters[LOGGED]))
