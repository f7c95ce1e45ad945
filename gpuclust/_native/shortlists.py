"""One query's shortlist, in compiled code: adding to it, and finding its best."""

import math

from gpuclust._core.clusters import Clusters
from gpuclust._core.criteria import Criterion
from gpuclust._jit import jitable
from gpuclust._native.clusters import beats, exact_cost
from gpuclust._typing import HostArray


@jitable
def enlist(ids: HostArray, costs: HostArray, j: int, cost: float, first_row: HostArray) -> None:
    """Put target ``j`` in a list that is in order of cost and then first row, if it earns it."""
    place = len(ids)
    while place and beats(cost, j, costs[place - 1], ids[place - 1], first_row):
        place -= 1
        if place + 1 < len(ids):
            ids[place + 1] = ids[place]
            costs[place + 1] = costs[place]
    if place < len(ids):
        ids[place] = j
        costs[place] = cost


@jitable
def cheapest_listed(
    queries: Clusters,
    i: int,
    targets: Clusters,
    ids: HostArray,
    bounds: HostArray,
    criterion: Criterion,
    scratch: HostArray,
) -> tuple[int, float]:
    """Return the cheapest target on query ``i``'s list and its exact cost; or -1 and infinity."""
    neighbor = -1
    best = math.inf
    for place in range(len(ids)):
        if bounds[place] > best:
            break
        j = ids[place]
        if j >= 0 and j != neighbor:
            cost = exact_cost(queries, i, targets, j, criterion, scratch)
            if beats(cost, j, best, neighbor, targets.first_row):
                neighbor = j
                best = cost
    return neighbor, best
