"""Greedy merging along the edges of a graph.

As in scikit-learn, a linkage on means uses the whole clusters, and the others use only the
distances along the edges.
"""

import math
from typing import NamedTuple

import numpy as np

from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import COMPLETE, Criterion
from gpuclust._core.dendrogram import Merges
from gpuclust._core.lance_williams import share_of, weighted_mean
from gpuclust._jit import NONE, jitable, kernel
from gpuclust._linkage.greedy.queue import (
    ROOT,
    Queue,
    enter,
    is_fresh,
    is_stalled,
    logged,
    new_queue,
    record,
)
from gpuclust._native.clusters import absorb, beats, exact_cost
from gpuclust._typing import HostArray


class _Graph(NamedTuple):
    """Adjacency lists of half-edges. Edge ``e`` has the halves ``2e`` and ``2e + 1``."""

    clusters: Clusters  # The means have no columns when the lengths decide.
    criterion: Criterion
    owner: HostArray  # (2e,) the cluster at each half-edge, or -1 once the edge is gone
    length: HostArray  # (e,)
    next_half: HostArray  # (2e,) the next half-edge in the owner's list, or -1
    head: HostArray  # (n,) the first half-edge in each cluster's list, or -1
    edge_to: HostArray  # (n,) scratch: the edge to each neighbour of a merging cluster, or -1
    scratch: HostArray  # (d,)


@jitable
def _twin(half: int) -> int:
    return half ^ 1


@jitable
def _on_means(graph: _Graph) -> bool:
    return len(graph.scratch) > 0


@kernel
def _link_lists(graph: _Graph) -> None:
    for half in range(len(graph.owner)):
        owner = graph.owner[half]
        graph.next_half[half] = graph.head[owner]
        graph.head[owner] = half


@jitable
def _enter_nearest(graph: _Graph, queue: Queue, slot: int) -> None:
    """Queue a cluster with its cheapest neighbour, and clear ``edge_to`` on the way."""
    clusters = graph.clusters
    neighbor = NONE
    best = math.inf
    half = graph.head[slot]
    while half >= 0:
        other = graph.owner[_twin(half)]
        if other >= 0:
            graph.edge_to[other] = -1
            if _on_means(graph):
                cost = exact_cost(clusters, slot, clusters, other, graph.criterion, graph.scratch)
            else:
                cost = graph.length[half // 2]
            if beats(cost, other, best, neighbor, clusters.first_row):
                neighbor = other
                best = cost
        half = graph.next_half[half]
    enter(queue, slot, neighbor, best)


@jitable
def _contract(graph: _Graph, kept: int, freed: int) -> None:
    """Hand both clusters' edges to one, dropping loops and combining parallel edges."""
    weight = graph.clusters.weight
    placement = graph.criterion.placement
    share = share_of(placement, weight[freed], weight[kept])
    head = -1
    for slot in (kept, freed):
        upcoming = graph.head[slot]
        while upcoming >= 0:
            half = upcoming
            upcoming = graph.next_half[half]
            other = graph.owner[_twin(half)]
            leads_out = other >= 0 and other != kept and other != freed
            if leads_out and graph.edge_to[other] < 0:
                graph.edge_to[other] = half // 2
                graph.owner[half] = kept
                graph.next_half[half] = head
                head = half
                continue
            if leads_out:
                parallel = graph.edge_to[other]
                left = graph.length[parallel]
                right = graph.length[half // 2]
                if placement == COMPLETE:
                    graph.length[parallel] = max(left, right)
                else:
                    graph.length[parallel] = weighted_mean(left, right, 1 - share, share)
            graph.owner[half] = -1
            graph.owner[_twin(half)] = -1
    graph.head[kept] = head
    if _on_means(graph):
        absorb(graph.clusters, kept, graph.clusters, freed, placement, graph.scratch)
    else:
        weight[kept] += weight[freed]


@kernel
def _merge_some(graph: _Graph, queue: Queue, steps: int) -> bool:
    """Take up to ``steps`` entries; say whether any edge may be left."""
    for _ in range(steps):
        if is_stalled(queue):
            return False
        slot = queue.winners[ROOT]
        if is_fresh(queue, slot):
            slot, freed = record(queue, slot)
            _contract(graph, slot, freed)
        _enter_nearest(graph, queue, slot)
    return True


def merge_along(clusters: Clusters, criterion: Criterion, edges: Merges) -> Merges:
    """Merge clusters, in place, until none of the distinct ``edges`` is left between them."""
    n, d = clusters.mean.shape
    owner = np.column_stack([edges.left, edges.right]).ravel()
    graph = _Graph(
        clusters,
        criterion,
        owner,
        length=edges.cost.copy(),
        next_half=np.empty_like(owner),
        head=np.full(n, -1),
        edge_to=np.full(n, -1),
        scratch=np.empty(d),
    )
    _link_lists(graph)
    queue = new_queue(clusters.first_row, np.full(n, -math.inf))
    while _merge_some(graph, queue, 2000):
        pass
    return logged(queue)
