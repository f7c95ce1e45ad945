"""Greedy merging along the edges of a graph.

As in scikit-learn, a linkage on means uses the whole clusters, and the others use only the
distances along the edges.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._algorithms.greedy.queue import (
    Queue,
    enter,
    is_fresh,
    logged,
    new_queue,
    record,
)
from gpuclust._backends.cpu.exact import absorb, beats, exact_cost
from gpuclust._jit import NONE, jitable, kernel
from gpuclust._model.clusters import Clusters
from gpuclust._model.criteria import COMPLETE, Criterion
from gpuclust._model.dendrogram import Merges
from gpuclust._model.lance_williams import share_of, weighted_mean
from gpuclust._typing import HostArray


class _Graph(NamedTuple):
    """Edge ``e`` has ends ``2e`` and ``2e + 1``. Each cluster chains the ends that it holds."""

    clusters: Clusters  # The means have no columns when the lengths decide.
    criterion: Criterion
    holder: HostArray  # (2e,) the cluster at each end, or -1 once the edge is gone
    length: HostArray  # (e,)
    following: HostArray  # (2e,) the next end in the chain, or -1
    first: HostArray  # (n,)
    via: HostArray  # (n,) scratch: the edge to each neighbour of a merging cluster, or -1
    scratch: HostArray  # (d,)


@kernel
def _chain(graph: _Graph) -> None:
    for end in range(len(graph.holder)):
        graph.following[end], graph.first[graph.holder[end]] = graph.first[graph.holder[end]], end


@jitable
def _choose(graph: _Graph, queue: Queue, slot: int) -> None:
    clusters, end, partner, best = graph.clusters, graph.first[slot], NONE, math.inf
    while end >= 0:
        other, cost = graph.holder[end ^ 1], graph.length[end // 2]
        if other >= 0:
            graph.via[other] = -1
            if len(graph.scratch):
                cost = exact_cost(clusters, slot, clusters, other, graph.criterion, graph.scratch)
            if beats(cost, other, best, partner, clusters.rank):
                partner, best = other, cost
        end = graph.following[end]
    enter(queue, slot, partner, best)


@jitable
def _contract(graph: _Graph, kept: int, freed: int) -> None:
    """Hand both clusters' edges to one, dropping loops and combining parallel edges."""
    weight, placement, chain = graph.clusters.weight, graph.criterion.placement, -1
    share = share_of(placement, weight[freed], weight[kept])
    for slot in (kept, freed):
        following = graph.first[slot]
        while following >= 0:
            end, following = following, graph.following[following]
            other, edge = graph.holder[end ^ 1], end // 2
            if other >= 0 and other != kept and other != freed and graph.via[other] < 0:
                graph.via[other], graph.holder[end] = edge, kept
                graph.following[end], chain = chain, end
                continue
            if other >= 0 and other != kept and other != freed:
                old, new = graph.length[graph.via[other]], graph.length[edge]
                blend = weighted_mean(old, new, 1 - share, share)
                graph.length[graph.via[other]] = max(old, new) if placement == COMPLETE else blend
            graph.holder[end] = graph.holder[end ^ 1] = -1
    graph.first[kept] = chain
    if len(graph.scratch):
        absorb(graph.clusters, kept, graph.clusters, freed, placement, graph.scratch)
    else:
        weight[kept] += weight[freed]


@kernel
def _merge_some(graph: _Graph, queue: Queue, steps: int) -> bool:
    """Take up to ``steps`` entries; say whether any edge may be left."""
    for _ in range(steps):
        slot = queue.winners[1]
        if queue.key[slot] == math.inf:
            return False
        if is_fresh(queue, slot):
            slot, freed = record(queue, slot)
            _contract(graph, slot, freed)
        _choose(graph, queue, slot)
    return True


def merge_along(clusters: Clusters, criterion: Criterion, edges: Merges) -> Merges:
    """Merge clusters, in place, until none of the distinct ``edges`` is left between them."""
    (n, d), holder = clusters.mean.shape, np.column_stack([edges.left, edges.right]).ravel()
    lists = np.empty_like(holder), np.full(n, -1), np.full(n, -1)
    graph = _Graph(clusters, criterion, holder, edges.cost.copy(), *lists, np.empty(d))
    _chain(graph)
    queue = new_queue(clusters.rank, np.full(n, -math.inf))
    while _merge_some(graph, queue, 2000):
        pass
    return logged(queue)
