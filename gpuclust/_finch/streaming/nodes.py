"""One level's nodes, and how they group into the next level's."""

from typing import NamedTuple

import numpy as np

from gpuclust._core.dendrogram import find
from gpuclust._jit import jitable, kernel
from gpuclust._typing import HostArray

DEAD, CLEAN, ASKING, CHANGED = range(4)
#: The fields of ``Nodes.counters`` and of ``Regrouped.counts``: arrays, so kernels can write them.
N_USED, N_LIVE = range(2)
N_CHANGED, N_REMOVED, N_IDS_ISSUED = range(3)


class Nodes(NamedTuple):
    """Slots, which are handed out in order and never reused. Each -1 means none."""

    weight: HostArray  # as in the level's clusters
    state: HostArray  # int8; between updates, DEAD or CLEAN
    link: HostArray  # the first neighbour
    d2: HostArray  # to it, or infinity
    parent: HostArray  # in the level above
    sibling: HostArray  # the next child of that parent, in order of first row
    child: HostArray  # the first, in the level below
    cluster_id: HostArray  # which outlives the slot
    spot: HostArray  # scratch, -1 between uses
    tally: HostArray  # (slots, 2) scratch, 0 between uses
    counters: HostArray  # the slots used, and the live nodes


def empty_nodes(weight: HostArray) -> Nodes:
    """Return a dead slot for each weight."""
    n = len(weight)
    return Nodes(
        weight=weight,
        state=np.full(n, DEAD, np.int8),
        link=np.full(n, -1),
        d2=np.full(n, np.inf),
        parent=np.full(n, -1),
        sibling=np.full(n, -1),
        child=np.full(n, -1),
        cluster_id=np.full(n, -1),
        spot=np.full(n, -1),
        tally=np.zeros((n, 2)),
        counters=np.zeros(2, np.int64),
    )


@jitable
def _list_family(lower: Nodes, upper: Nodes, seed: int, out: HostArray, count: int) -> int:
    """List and mark a node with those that share its parent, unless it is marked already."""
    if seed >= 0 and lower.spot[seed] < 0:
        parent = lower.parent[seed]
        node = upper.child[parent] if parent >= 0 else seed
        while node >= 0:
            lower.spot[node] = 0
            out[count] = node
            count += 1
            node = lower.sibling[node] if parent >= 0 else -1
    return count


@jitable
def _keep_live(lower: Nodes, out: HostArray, count: int) -> int:
    """Unmark the listed nodes, and drop the dead; return how many are left."""
    live = 0
    for place in range(count):
        node = out[place]
        lower.spot[node] = -1
        out[live] = node
        live += lower.state[node] != DEAD
    return live


@kernel
def families(lower: Nodes, upper: Nodes, seeds: HostArray, out: HostArray) -> int:
    """List once each live node that is a seed, or shares a parent with one; return how many."""
    count = 0
    for seed in seeds:
        count = _list_family(lower, upper, seed, out, count)
    return _keep_live(lower, out, count)


@kernel
def mark_asking(
    lower: Nodes, upper: Nodes, changed: HostArray, gone: HostArray, out: HostArray
) -> int:
    """List the nodes that changed, or link to one that changed or is gone; return how many."""
    count = 0
    for seeds in (changed, gone):
        for seed in seeds:
            count = _list_family(lower, upper, seed, out, count)
    n_asking = 0
    for place in range(_keep_live(lower, out, count)):
        node = out[place]
        if lower.state[node] == CHANGED or lower.state[lower.link[node]] != CLEAN:
            out[n_asking] = node
            n_asking += 1
    for place in range(n_asking):
        lower.state[out[place]] = max(lower.state[out[place]], ASKING)
    return n_asking


class Regrouped(NamedTuple):
    """What ``regroup`` writes: room for ``m`` members, of which ``counts`` says what is used."""

    members: HostArray  # of the parents that changed, run by run
    starts: HostArray  # of those runs, and the end
    changed: HostArray  # those parents
    removed: HostArray  # the parents that are no more
    root: HostArray  # scratch, like the next two
    last: HostArray
    heir: HostArray
    counts: HostArray  # of ``changed`` and of ``removed``; and the ids issued so far


@jitable
def _inherit_ids(lower: Nodes, upper: Nodes, members: HostArray, work: Regrouped) -> None:
    """Give each old parent to the group with most of its weight; a group keeps its heaviest."""
    for place in range(len(members)):
        node = members[place] if work.root[place] == place else -1
        first = node
        while node >= 0:
            if lower.parent[node] >= 0:
                upper.tally[lower.parent[node], 0] += lower.weight[node]
            node = lower.sibling[node]
        node = first
        while node >= 0:
            parent, node = lower.parent[node], lower.sibling[node]
            if parent >= 0:
                if upper.tally[parent, 0] > upper.tally[parent, 1]:
                    upper.tally[parent, 1], upper.spot[parent] = upper.tally[parent, 0], place
                upper.tally[parent, 0] = 0.0
    for node in members:
        parent = lower.parent[node]
        if parent >= 0:
            rival = work.heir[upper.spot[parent]]
            if rival < 0 or upper.tally[parent, 1] > upper.tally[rival, 1]:
                work.heir[upper.spot[parent]] = parent


@jitable
def _retire(upper: Nodes, parent: int, work: Regrouped) -> None:
    if parent < 0 or upper.state[parent] == DEAD:
        return
    if upper.spot[parent] < 0 or work.heir[upper.spot[parent]] != parent:
        upper.state[parent] = DEAD
        work.removed[work.counts[N_REMOVED]] = parent
        work.counts[N_REMOVED] += 1
        upper.counters[N_LIVE] -= 1


@kernel
def regroup(
    lower: Nodes, upper: Nodes, members: HostArray, gone: HostArray, work: Regrouped
) -> None:
    """Make each component among the members the children of one parent, and mark them CLEAN.

    ``members`` are whole families in order of first row, and their links stay among them. ``gone``
    are the nodes that died.
    """
    root, last, heir, counts = work.root, work.last, work.heir, work.counts
    for place in range(len(members)):
        lower.spot[members[place]], root[place], heir[place] = place, place, -1
    for place in range(len(members)):
        a, b = find(root, place), find(root, lower.spot[lower.link[members[place]]])
        root[max(a, b)] = min(a, b)
    for place in range(len(members)):
        node, first = members[place], find(root, place)
        if first < place:
            lower.sibling[last[first]] = node
        root[place] = first
        last[first] = node
        lower.sibling[node] = -1
    _inherit_ids(lower, upper, members, work)
    for node in members:
        _retire(upper, lower.parent[node], work)
    for node in gone:
        _retire(upper, lower.parent[node], work)

    used = 0
    for place in range(len(members)):
        if root[place] == place:
            parent, node, start = heir[place], members[place], used
            # With no member changed, it lost none if what it kept weighs what it did.
            same = parent >= 0 and upper.tally[parent, 1] == upper.weight[parent]
            if parent < 0:
                parent = upper.counters[N_USED]
                upper.cluster_id[parent] = counts[N_IDS_ISSUED]
                counts[N_IDS_ISSUED] += 1
                upper.counters[N_USED] += 1
                upper.counters[N_LIVE] += 1
            upper.child[parent] = node
            while node >= 0:
                same &= lower.parent[node] == parent and lower.state[node] != CHANGED
                lower.parent[node] = parent
                lower.state[node] = CLEAN
                lower.spot[node] = -1
                work.members[used] = node
                used += 1
                node = lower.sibling[node]
            upper.spot[parent], upper.tally[parent, 1] = -1, 0.0
            if same:
                used = start
            else:
                upper.state[parent] = CHANGED
                work.changed[counts[N_CHANGED]] = parent
                work.starts[counts[N_CHANGED]] = start
                counts[N_CHANGED] += 1
    work.starts[counts[N_CHANGED]] = used
