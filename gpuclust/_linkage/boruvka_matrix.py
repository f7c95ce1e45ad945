"""Borůvka's edges from distances that are given, on the host."""

import math

import numpy as np

from gpuclust._core.dendrogram import Merges
from gpuclust._core.forest import Forest
from gpuclust._jit import kernel
from gpuclust._linkage.boruvka import boruvka, in_kruskal_order, new_forest
from gpuclust._native.simd import (
    F64_LANES,
    first_lane,
    load,
    minimum,
    reduce_min,
    select,
    store,
)
from gpuclust._typing import HostArray

_ONE_CALL = 10**8  # distances that are read between two looks for Ctrl-C


@kernel
def _sweep(flat: HostArray, starts: HostArray, forest: Forest, start: int, stop: int) -> None:
    """Offer each distance in some rows of the upper triangle to both its ends.

    Offers come in order of row, so the lowest of equally near rows wins.
    """
    component, cost, neighbor, n = forest.component, forest.cost, forest.neighbor, len(starts)
    for i in range(start, stop):
        shift = starts[i] - i - 1
        whole = n - (n - i - 1) % F64_LANES
        for j in range(i + 1, whole, F64_LANES):
            outside = load(component, (j,)) != component[i]
            gaps = select(outside, load(flat, (shift + j,)), math.inf)
            closer = gaps < load(cost, (j,))
            if closer:
                store(cost, (j,), minimum(gaps, load(cost, (j,))))
                store(neighbor, (j,), select(~closer, load(neighbor, (j,)), i))
            if gaps < cost[i]:
                cost[i] = reduce_min(gaps)
                neighbor[i] = j + first_lane(gaps <= cost[i])
        for j in range(whole, n):
            gap = flat[shift + j] if component[j] != component[i] else math.inf
            if gap < cost[j]:
                cost[j], neighbor[j] = gap, i
            if gap < cost[i]:
                cost[i], neighbor[i] = gap, j


def single_linkage(flat: HostArray, starts: HostArray, joined: HostArray | None = None) -> Merges:
    """Span rows whose distances to later rows begin at ``starts``, reading those only forwards.

    ``joined`` labels, from 0, the groups that are connected already.
    """
    n = len(starts)
    step = _ONE_CALL // n + 1

    def find_edges(forest: Forest) -> tuple[Forest, int]:
        forest.cost[:] = math.inf
        for start in range(0, n, step):
            _sweep(flat, starts, forest, start, min(start + step, n))
        return forest, -1

    forest = new_forest(np.arange(n), None if joined is None else joined.astype(np.int64))
    return in_kruskal_order(boruvka(forest, find_edges))
